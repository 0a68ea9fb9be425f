//! Grid sizes for kernels that loop over their work.

use crate::device::{Blocks, Stream};

/// The block size of the kernels that have no shape to tune.
pub(super) const THREADS: u32 = 256;

/// A grid of `work` blocks, capped at `per_multiprocessor` for each multiprocessor.
pub(super) fn blocks(stream: &Stream, work: usize, per_multiprocessor: u32) -> usize {
    work.min((stream.device().info().multiprocessors * per_multiprocessor) as usize)
}

/// A grid of [`THREADS`]-wide blocks for a kernel that gives each item to a thread.
pub(super) fn blocks_for_items(stream: &Stream, items: usize) -> Blocks {
    Blocks::new(
        blocks(stream, items.div_ceil(THREADS as usize), 32),
        THREADS,
    )
}
