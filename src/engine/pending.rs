//! The rows of one input that wait until they make a chunk.

use std::collections::VecDeque;

use arrow::array::RecordBatch;

use super::context::SortContext;
use super::layout::RowsSize;
use super::limit::compacted;
use super::sizes::StepSizes;
use crate::columns::{Allocations, slices};

/// Measuring a slice of this many rows is cheap, whatever its columns.
const MAX_SLICE_ROWS: usize = 1 << 16;

struct Slice {
    batch: RecordBatch,
    size: RowsSize,
    /// The dictionaries and text that it points to, unless the slice before it did too.
    new_shared_bytes: usize,
}

#[derive(Default)]
pub(super) struct Pending {
    slices: VecDeque<Slice>,
    /// The host memory that they hold.
    bytes: usize,
    /// What the latest slice points to.
    shared: Allocations,
}

/// The slices at the front that make one chunk.
#[derive(Default)]
pub(super) struct NextChunk {
    slices: usize,
    pub rows: usize,
    pub size: RowsSize,
}

impl Pending {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds `batch` in slices of at most a chunk, or of one row.
    ///
    /// Views can hold far more text than they use, as after a filter or `substr`, and only what they use
    /// is reserved. So if `batch` `is_filtered`, or memory is limited, they give up the rest.
    pub fn add(
        &mut self,
        context: &SortContext,
        batch: &RecordBatch,
        is_filtered: bool,
        sizes: StepSizes,
    ) {
        let (rows, max_rows) = (batch.num_rows(), sizes.chunk_rows().min(MAX_SLICE_ROWS));
        let is_unlimited = context.host.is_unlimited();
        for mut slice in slices(batch, rows.div_ceil(rows.div_ceil(max_rows))) {
            // Under a memory limit, long text that stays on the host could make the sort spill.
            let text = context
                .text_chooser
                .choose(&context.layout, &slice, is_unlimited);
            if is_filtered || !is_unlimited {
                slice = compacted(&context.layout, &slice, &text.shared).unwrap_or(slice);
            }
            self.add_in_parts(context, slice, &text.on_host, sizes);
        }
    }

    fn add_in_parts(
        &mut self,
        context: &SortContext,
        batch: RecordBatch,
        text_on_host: &[usize],
        sizes: StepSizes,
    ) {
        let (layout, rows) = (&context.layout, batch.num_rows());
        let size = layout.size(&batch, text_on_host);
        let parts = (size.host.div_ceil(sizes.chunk_bytes()))
            .max(size.device.div_ceil(sizes.chunk_device_bytes()));
        // Each part would repeat the overhead of its arrays.
        let is_mostly_overhead = || size.device <= 2 * layout.size(&batch.slice(0, 0), &[]).device;
        if parts > 1 && rows > 1 && !is_mostly_overhead() {
            let parts = slices(batch, rows.div_ceil(parts));
            return parts.for_each(|part| self.add_in_parts(context, part, text_on_host, sizes));
        }
        let mut earlier = std::mem::take(&mut self.shared);
        let known_bytes = earlier.bytes();
        layout.host_buffers(&batch, &size, |buffer| {
            earlier.add(buffer);
            self.shared.add(buffer);
        });
        let new_shared_bytes = earlier.bytes() - known_bytes;
        self.bytes += size.host + new_shared_bytes;
        self.slices.push_back(Slice {
            batch,
            size,
            new_shared_bytes,
        });
    }

    /// `None` if there are no rows.
    pub fn next_chunk(&self, sizes: StepSizes) -> Option<NextChunk> {
        let (mut chunk, mut shared_bytes) = (NextChunk::default(), 0);
        chunk.size.text_on_host = self.slices.front()?.size.text_on_host.clone();
        for slice in &self.slices {
            let rows = chunk.rows + slice.batch.num_rows();
            shared_bytes += slice.new_shared_bytes;
            let fits = sizes.is_one_chunk(rows, &chunk.size, &slice.size)
                && shared_bytes <= sizes.chunk_bytes();
            if chunk.slices > 0 && !fits {
                break;
            }
            (chunk.slices, chunk.rows) = (chunk.slices + 1, rows);
            chunk.size.add(&slice.size);
        }
        Some(chunk)
    }

    pub fn take_chunk(&mut self, chunk: &NextChunk) -> Vec<RecordBatch> {
        let taken = self.slices.drain(..chunk.slices).map(|slice| {
            self.bytes -= slice.size.host + slice.new_shared_bytes;
            slice.batch
        });
        taken.collect()
    }

    pub fn into_batches(self) -> impl Iterator<Item = RecordBatch> {
        self.slices.into_iter().map(|slice| slice.batch)
    }
}
