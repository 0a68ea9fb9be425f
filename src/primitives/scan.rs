//! Running sums.

use super::Number;
use super::launch::{self, THREADS};
use crate::Result;
use crate::device::{Blocks, DeviceBuffer, DevicePtr, Program, Stream, kernels};

const ITEMS: usize = 15;

/// `u32` and `u64`, the types that [`exclusive_scan`] adds up.
pub trait Counter: Number {}

impl Counter for u32 {}
impl Counter for u64 {}

kernels! {
    /// The pointers are to numbers of the program's width.
    struct ScanKernels {
        fn sum_shares(numbers: DevicePtr<u8>, count: u64, share: u64, sums: DevicePtr<u8>);
        fn scan_shares(
            numbers: DevicePtr<u8>,
            count: u64,
            share: u64,
            sums: DevicePtr<u8>,
            total: DevicePtr<u8>,
        );
    }
}

fn program(bytes: usize) -> Program {
    Program::file("device/scan.h")
        .define("NUMBER", format_args!("u{}", 8 * bytes))
        .define("BLOCK_THREADS", THREADS)
        .define("SCAN_ITEMS", ITEMS)
}

#[cfg(test)]
pub(super) fn variants() -> [Program; 2] {
    [4, 8].map(program).map(ScanKernels::checked)
}

/// Replaces each number by the sum of those before it, and returns the sum of all in a buffer of
/// one item. Sums wrap. It does not wait for the stream.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::exclusive_scan;
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// let mut lengths = stream.upload(&[2u32, 0, 3])?;
/// let total = exclusive_scan(&stream, &mut lengths)?;
/// assert_eq!(stream.download(&lengths)?, [0, 2, 2]);
/// assert_eq!(stream.download(&total)?, [5]);
/// # Ok::<(), datafusion_gpu_sort::Error>(())
/// ```
pub fn exclusive_scan<T: Counter>(
    stream: &Stream,
    numbers: &mut DeviceBuffer<T>,
) -> Result<DeviceBuffer<T>> {
    let kernels = ScanKernels::load(stream.device(), program(size_of::<T>()))?;
    let tile = THREADS as usize * ITEMS;
    let tiles = numbers.len().div_ceil(tile).max(1);
    let tiles_per_block = tiles.div_ceil(launch::blocks(stream, tiles, 16));
    let grid = tiles.div_ceil(tiles_per_block);
    let (count, share) = (numbers.len() as u64, (tiles_per_block * tile) as u64);
    let (mut sums, mut total) = (stream.uninit::<T>(grid)?, stream.uninit(1)?);
    let (numbers, sums) = (
        numbers.write_on(stream)?.cast(),
        sums.write_on(stream)?.cast(),
    );
    let blocks = |grid: usize| Blocks::new(grid, THREADS);
    // SAFETY: the kernels stay within `count` numbers, a sum for each block, and the total.
    unsafe {
        // No block needs the sum of the last.
        kernels.sum_shares(stream, blocks(grid - 1), numbers, count, share, sums)?;
        let total = total.write_on(stream)?.cast();
        kernels.scan_shares(stream, blocks(grid), numbers, count, share, sums, total)?;
    }
    Ok(total)
}
