//! The size of each step of a sort, from the capacity of the device budget.

use super::layout::RowsSize;
use crate::device::SLOT_BYTES;

#[derive(Clone, Copy)]
pub(super) struct StepSizes {
    pub capacity: usize,
}

impl StepSizes {
    /// Row numbers are 32 bits wide, and kernels count past the last.
    pub const MAX_RUN_ROWS: usize = 1 << 31;
    /// The most runs in host memory that are merged at once.
    pub const MAX_RUNS: usize = 128;

    /// The working memory of one run. The other half of the budget may be parked.
    pub fn run_bytes(self) -> usize {
        self.capacity / 2
    }

    /// The host bytes of one upload. With its padding, a chunk fits one pinned slot.
    pub fn chunk_bytes(self) -> usize {
        (self.capacity / 64).min(SLOT_BYTES - (16 << 10))
    }

    /// Its device bytes. Keys can take more there, and what their rows share is sent once a chunk.
    pub fn chunk_device_bytes(self) -> usize {
        (self.capacity / 16).min(64 << 20)
    }

    /// Its rows. Sorting takes memory for each row, however few bits it has.
    pub fn chunk_rows(self) -> usize {
        self.capacity / 256
    }

    /// Whether neighbours of these sizes, with this many rows together, can be uploaded as one.
    pub fn is_one_chunk(self, rows: usize, first: &RowsSize, second: &RowsSize) -> bool {
        rows <= self.chunk_rows()
            && first.host + second.host <= self.chunk_bytes()
            && first.device + second.device <= self.chunk_device_bytes()
            && first.text_on_host == second.text_on_host
    }

    /// What rows of `bytes` count for in a merge step and a stored batch, for the same reason.
    pub fn weight(rows: usize, bytes: usize) -> usize {
        bytes.max(4 * rows)
    }

    /// The rows that one step of a merge loads. Three steps fit in parked memory.
    pub fn merge_bytes(self) -> usize {
        (self.capacity / 20).min(256 << 20)
    }

    /// The device memory for sorting what a merge loads from one of its runs at a time. A step has
    /// that much from each run, so on a small budget it is less than a stored batch.
    pub fn block_bytes(self, runs: usize) -> usize {
        (self.run_bytes() / 4 * 3).div_ceil(runs + 1)
    }

    /// A batch of a stored run. One from each of the most runs fills half a step.
    pub fn stored_batch_bytes(self) -> usize {
        (self.merge_bytes() / (2 * Self::MAX_RUNS)).max(8 << 10)
    }
}
