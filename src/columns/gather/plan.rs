//! Cuts the selected rows into record batches, and those into the tiles that a block gathers.

use std::ops::Range;

use super::output::{GatherSource, OutputArray};
use super::sizes::BatchSize;
use super::task::{Form, Task};
use crate::columns::launch::block_each;
use crate::columns::split::ranges;
use crate::device::Stream;
use crate::{Error, Result};

/// Arrow's preferred alignment. It also leaves room for a bitmap's last whole word.
pub(super) const ALIGNMENT: usize = 64;

/// A block gathers about this much. Tiles hold a multiple of 64 rows, so their bitmaps do not share words.
const TILE_BYTES: usize = 128 << 10;

pub(super) struct BatchPlan {
    pub sizes: Vec<BatchSize>,
    /// The first row of each tile, then the number of rows.
    tile_starts: Vec<u32>,
    /// The first tile of each batch, then the number of tiles.
    batch_starts: Vec<usize>,
    /// For each array that is measured: its text or its list items before each tile, then in all.
    measured: Vec<Vec<usize>>,
}

impl BatchPlan {
    /// Batches of `max_rows` rows, or fewer where they would pass `max_bytes`. That keeps 32-bit
    /// offsets from overflowing, too.
    pub fn new(
        stream: &Stream,
        source: &GatherSource,
        max_rows: usize,
        max_bytes: usize,
    ) -> Result<Self> {
        let mut batches: Vec<_> = ranges(0..source.rows, max_rows).collect();
        loop {
            let plan = Self::measure(stream, source, &batches)?;
            let count = batches.len();
            let cut = batches
                .into_iter()
                .zip(&plan.sizes)
                .flat_map(|(rows, size)| {
                    let bytes = size.footprint;
                    // With a margin, so that uneven rows seldom need another round.
                    let parts = match bytes > max_bytes {
                        true => (bytes + bytes / 4).div_ceil(max_bytes),
                        false => 1,
                    };
                    ranges(rows.clone(), rows.len().div_ceil(parts))
                });
            batches = cut.collect();
            if batches.len() == count {
                return plan.checked();
            }
        }
    }

    /// The list of a group can be larger than any row that was uploaded.
    fn checked(self) -> Result<Self> {
        match self.sizes.iter().all(|size| size.data <= i32::MAX as usize) {
            true => Ok(self),
            false => Err(Error::Unsupported("an output row of 2 GiB or more".into())),
        }
    }

    fn measure(stream: &Stream, source: &GatherSource, batches: &[Range<usize>]) -> Result<Self> {
        let arrays = &source.arrays;
        let row_bytes = source.stored_row_bytes() / source.roots.len().max(1);
        let tile_rows = (TILE_BYTES / row_bytes.max(1))
            .clamp(1, 1024)
            .next_multiple_of(64);
        let (mut tile_starts, mut batch_starts) = (Vec::new(), vec![0]);
        for rows in batches {
            tile_starts.extend(rows.clone().step_by(tile_rows).map(|row| row as u32));
            batch_starts.push(tile_starts.len());
        }
        tile_starts.push(source.rows as u32);
        let mut plan = Self {
            sizes: Vec::new(),
            measured: measure_tiles(stream, source, &tile_starts)?,
            tile_starts,
            batch_starts,
        };
        let sizes = (0..batches.len()).map(|batch| plan.size(arrays, batch));
        plan.sizes = sizes.collect();
        Ok(plan)
    }

    pub fn tiles(&self, batch: usize) -> Range<usize> {
        self.batch_starts[batch]..self.batch_starts[batch + 1]
    }

    pub fn rows(&self, tiles: Range<usize>) -> Range<usize> {
        self.tile_starts[tiles.start] as usize..self.tile_starts[tiles.end] as usize
    }

    /// The rows of an array's selection that these tiles have.
    pub fn selected_rows(&self, array: &OutputArray, tiles: Range<usize>) -> Range<usize> {
        match array.rows_of_list {
            Some(list) => self.measured[list][tiles.start]..self.measured[list][tiles.end],
            None => self.rows(tiles),
        }
    }

    /// The text or the list items that the array at `index` has in these tiles.
    pub fn measured(&self, index: usize, tiles: Range<usize>) -> usize {
        match &self.measured[index][..] {
            [] => 0,
            before => before[tiles.end] - before[tiles.start],
        }
    }

    pub fn items(&self, array: &OutputArray, tiles: Range<usize>) -> usize {
        array.items.times
            * match array.items.list {
                Some(list) => self.measured(list, tiles),
                None => self.rows(tiles).len(),
            }
    }

    /// The sizes of the values, at `width`, the validity and the text of one array in one batch.
    pub fn buffer_sizes(
        &self,
        (index, array): (usize, &OutputArray),
        batch: usize,
        width: usize,
    ) -> [usize; 3] {
        let items = self.items(array, self.tiles(batch));
        let text = match array.form {
            Form::List => 0,
            _ => self.measured(index, self.tiles(batch)),
        };
        let validity = usize::from(array.has_nulls) * items.div_ceil(8);
        [array.form.value_bytes(width, items), validity, text]
    }

    fn size(&self, arrays: &[OutputArray], batch: usize) -> BatchSize {
        let (mut data, mut others) = (0, 0);
        for (index, array) in arrays.iter().enumerate() {
            let sizes = self.buffer_sizes((index, array), batch, array.width);
            data += sizes
                .map(|size| size.next_multiple_of(ALIGNMENT))
                .iter()
                .sum::<usize>();
            let items = self.items(array, self.tiles(batch));
            // Items with no bytes count for a bit, or their list's offsets could overflow.
            let empty = usize::from(array.form == Form::Validity) * items / 8;
            others +=
                self.tiles(batch).len() * size_of::<Task>() + items * array.host_bytes + empty;
        }
        BatchSize {
            data,
            footprint: data + others,
        }
    }
}

/// The running totals for [`BatchPlan::measured`].
fn measure_tiles(
    stream: &Stream,
    source: &GatherSource,
    tile_starts: &[u32],
) -> Result<Vec<Vec<usize>>> {
    let mut measured = vec![Vec::<usize>::new(); source.arrays.len()];
    if !source.arrays.iter().any(|array| array.form.is_measured()) {
        return Ok(measured);
    }
    let tiles = tile_starts.len() - 1;
    let (row_starts, mut sums) = (stream.upload(tile_starts)?, stream.uninit::<u64>(tiles)?);
    for (index, array) in source.arrays.iter().enumerate() {
        if !array.form.is_measured() {
            continue;
        }
        let item_starts = array.rows_of_list.map(|list| {
            stream.upload(&Vec::from_iter(
                measured[list].iter().map(|&start| start as u32),
            ))
        });
        let item_starts = item_starts.transpose()?;
        let (starts, totals) = (
            item_starts.as_ref().unwrap_or(&row_starts),
            &mut measured[index],
        );
        // SAFETY: the tiles lie within the selection's rows, and each has a sum.
        unsafe {
            source.kernels.measure_tiles(
                stream,
                block_each(tiles),
                source.table.view,
                array.selection,
                array.form.into(),
                starts.read_on(stream)?,
                sums.write_on(stream)?,
            )
        }?;
        totals.push(0);
        for sum in stream.download(&sums)? {
            totals.push(totals[totals.len() - 1] + sum as usize);
        }
    }
    Ok(measured)
}
