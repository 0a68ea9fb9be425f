//! The launch sizes of the kernels in `kernels/arrow`.

use crate::device::{Blocks, Grid};

/// The threads in a block of any of them.
pub(crate) const BLOCK: usize = 256;

/// Enough blocks for a thread an item.
pub(crate) fn blocks_for(items: usize) -> usize {
    items.div_ceil(BLOCK)
}

pub(crate) fn block_each(grid: impl Into<Grid>) -> Blocks {
    Blocks::new(grid, BLOCK as u32)
}

pub(crate) fn thread_each(items: usize) -> Blocks {
    block_each(blocks_for(items))
}
