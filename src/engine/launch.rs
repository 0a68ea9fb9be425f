//! Launches of the kernels in `kernels/arrow`.

use crate::Result;
use crate::device::{Grid, KernelArg, Program, Stream};

/// The block size of all of them.
pub(super) const BLOCK: usize = 256;

pub(super) const ORDER: &str = "arrow/order.h";
pub(super) const GATHER: &str = "arrow/gather.h";
pub(super) const WINDOW: &str = "arrow/window.h";

/// Enough blocks for a thread an item.
pub(super) fn blocks_for(items: usize) -> usize {
    items.div_ceil(BLOCK)
}

/// # Safety
/// As for [`Stream::launch`].
pub(super) unsafe fn launch(
    stream: &Stream,
    file: &str,
    name: &str,
    grid: impl Into<Grid>,
    arguments: &[&dyn KernelArg],
) -> Result<()> {
    let kernel = stream.device().load(&Program::file(file))?.kernel(name)?;
    // SAFETY: the caller's promise.
    unsafe { stream.launch(&kernel, grid, BLOCK as u32, 0, arguments) }
}

/// The programs of this module. They compile quickly.
pub(super) fn programs() -> [Program; 3] {
    [ORDER, GATHER, WINDOW].map(Program::file)
}

#[cfg(test)]
pub(crate) fn variants(target: &crate::device::Target) -> Vec<Program> {
    let mut variants = Vec::from(programs());
    variants.push(super::order::comparator_program(target));
    variants
}
