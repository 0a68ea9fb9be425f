//! Cuts the sorted rows into batches, and batches into the tiles that a block gathers.

use std::ops::Range;

use super::output::SortedRun;
use super::task::Task;
use crate::Result;
use crate::device::Stream;
use crate::engine::launch::{GATHER, launch};
use crate::engine::split::ranges;

/// Arrow's preferred alignment. It also leaves room for a bitmap's last whole word.
pub(super) const ALIGNMENT: usize = 64;

/// A block gathers about this much. Tiles hold a multiple of 64 rows, so their bitmaps do not share words.
const TILE_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(super) struct BatchSize {
    /// The bytes that the batch takes in a slab.
    pub data: usize,
    /// All the memory that it takes on its way: its data, its tasks, and the host's columns.
    pub footprint: usize,
}

pub(super) struct BatchPlan {
    pub sizes: Vec<BatchSize>,
    /// The first row of each tile, then the number of rows.
    tile_starts: Vec<u32>,
    /// The first tile of each batch, then the number of tiles.
    batch_starts: Vec<usize>,
    /// For each output that has text, the bytes of each tile.
    text_bytes: Vec<Vec<u64>>,
}

impl BatchPlan {
    /// Batches of `most_rows` rows, or fewer where they would pass `most_bytes`. That keeps 32-bit
    /// offsets from overflowing, too.
    pub fn new(
        stream: &Stream,
        run: &SortedRun,
        most_rows: usize,
        most_bytes: usize,
    ) -> Result<Self> {
        let mut batches: Vec<_> = ranges(0..run.rows, most_rows).collect();
        loop {
            let plan = Self::measure(stream, run, &batches)?;
            let count = batches.len();
            let cut = batches
                .into_iter()
                .zip(&plan.sizes)
                .flat_map(|(rows, size)| {
                    let bytes = size.footprint;
                    // With a margin, so that uneven rows seldom need another round.
                    let parts = if bytes > most_bytes {
                        (bytes + bytes / 4).div_ceil(most_bytes)
                    } else {
                        1
                    };
                    ranges(rows.clone(), rows.len().div_ceil(parts))
                });
            batches = cut.collect();
            if batches.len() == count {
                return Ok(plan);
            }
        }
    }

    fn measure(stream: &Stream, run: &SortedRun, batches: &[Range<usize>]) -> Result<Self> {
        let row_bytes = run.table.bytes() / run.table.rows / run.outputs.len().max(1);
        let tile_rows = (TILE_BYTES / row_bytes.max(1))
            .clamp(1, 1024)
            .next_multiple_of(64);
        let mut plan = Self {
            sizes: Vec::new(),
            tile_starts: Vec::new(),
            batch_starts: vec![0],
            text_bytes: vec![Vec::new(); run.outputs.len()],
        };
        for rows in batches {
            plan.tile_starts
                .extend(rows.clone().step_by(tile_rows).map(|row| row as u32));
            plan.batch_starts.push(plan.tile_starts.len());
        }
        let tiles = plan.tile_starts.len();
        plan.tile_starts.push(run.rows as u32);

        if run.outputs.iter().any(|output| output.form.has_text()) {
            let (starts, mut sums) = (
                stream.upload(&plan.tile_starts)?,
                stream.uninit::<u64>(tiles)?,
            );
            for (output, bytes) in run
                .outputs
                .iter()
                .zip(&mut plan.text_bytes)
                .filter(|(output, _)| output.form.has_text())
            {
                let (column, form) = (output.column as u32, output.form as u32);
                // SAFETY: the tiles lie within the output's rows, and each has a sum.
                unsafe {
                    launch(
                        stream,
                        GATHER,
                        "measure_text",
                        tiles,
                        &[
                            &run.table.view,
                            &column,
                            &form,
                            &output.rows,
                            &starts.read_on(stream)?,
                            &sums.write_on(stream)?,
                        ],
                    )
                }?;
                *bytes = stream.download(&sums)?;
            }
        }
        plan.sizes = (0..batches.len())
            .map(|batch| plan.size(run, batch))
            .collect();
        Ok(plan)
    }

    pub fn tiles(&self, batch: usize) -> Range<usize> {
        self.batch_starts[batch]..self.batch_starts[batch + 1]
    }

    pub fn rows(&self, tiles: Range<usize>) -> Range<usize> {
        self.tile_starts[tiles.start] as usize..self.tile_starts[tiles.end] as usize
    }

    pub fn text_bytes(&self, output: usize, tiles: Range<usize>) -> usize {
        self.text_bytes[output]
            .get(tiles)
            .map_or(0, |bytes| bytes.iter().sum::<u64>() as usize)
    }

    /// The sizes of the values, at `width`, the validity and the text of one output in one batch.
    pub fn sections(
        &self,
        run: &SortedRun,
        batch: usize,
        index: usize,
        width: usize,
    ) -> [usize; 3] {
        let (output, rows) = (&run.outputs[index], self.rows(self.tiles(batch)).len());
        let validity = if output.has_nulls {
            rows.div_ceil(8)
        } else {
            0
        };
        [
            output.form.value_bytes(width, rows),
            validity,
            self.text_bytes(index, self.tiles(batch)),
        ]
    }

    fn size(&self, run: &SortedRun, batch: usize) -> BatchSize {
        let outputs = run.outputs.iter().enumerate();
        let sections =
            outputs.flat_map(|(index, output)| self.sections(run, batch, index, output.width));
        let data = sections.map(|size| size.next_multiple_of(ALIGNMENT)).sum();
        let tasks = self.tiles(batch).len() * run.outputs.len() * size_of::<Task>();
        let on_host = self.rows(self.tiles(batch)).len() * run.host.row_bytes();
        BatchSize {
            data,
            footprint: data + tasks + on_host,
        }
    }
}
