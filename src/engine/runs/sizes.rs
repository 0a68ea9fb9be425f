//! The size of each step, from the capacity of the device budget.

use crate::device::SLOT_BYTES;

#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub capacity: usize,
}

impl Sizes {
    /// Row numbers are 32 bits wide, and kernels count past the last.
    pub const MOST_RUN_ROWS: usize = 1 << 31;
    /// The most runs on the host that are merged at once.
    pub const MOST_RUNS: usize = 128;

    /// The same for files. One that is being read takes two descriptors, of those that are left when
    /// the driver and the rest of the program have had theirs.
    pub fn most_files() -> usize {
        const FOR_OTHERS: u64 = 96;
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the call only fills the struct.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        (limit.rlim_cur.saturating_sub(FOR_OTHERS) / 2).clamp(8, 44) as usize
    }

    /// The working memory of one run. The other half of the budget may be parked.
    pub fn run_bytes(self) -> usize {
        self.capacity / 2
    }

    /// The host bytes of one upload. With its padding, a chunk fits one pinned slot.
    pub fn chunk_bytes(self) -> usize {
        (self.capacity / 64).min(SLOT_BYTES - (16 << 10))
    }

    /// The rows of one upload. Sorting takes memory for each row, however few bits it has.
    pub fn chunk_rows(self) -> usize {
        self.capacity / 256
    }

    /// What rows count for in a merge step and a stored batch, for the same reason.
    pub fn weight(rows: usize, bytes: usize) -> usize {
        bytes.max(4 * rows)
    }

    /// The device memory that gathered pieces pass through, for a run of `bytes`.
    pub fn gather_bytes(self, bytes: usize) -> usize {
        (self.capacity / 16)
            .min(160 << 20)
            .min((2 * bytes).max(16 << 20))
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
        (self.merge_bytes() / (2 * Self::MOST_RUNS)).max(8 << 10)
    }
}
