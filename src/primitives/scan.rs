//! Running sums.

use super::Number;
use super::launch::{self, THREADS};
use crate::Result;
use crate::device::{DeviceBuffer, Program, Stream};

const ITEMS: usize = 15;

/// `u32` and `u64`, the types that [`exclusive_scan`] adds up.
pub trait Counter: Number {}

impl Counter for u32 {}
impl Counter for u64 {}

pub(super) fn program(bytes: usize) -> Program {
    Program::file("device/scan.h")
        .define("NUMBER", format_args!("u{}", 8 * bytes))
        .define("BLOCK_THREADS", THREADS)
        .define("SCAN_ITEMS", ITEMS)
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
    let module = stream.device().load(&program(size_of::<T>()))?;
    let tile = THREADS as usize * ITEMS;
    let tiles = numbers.len().div_ceil(tile).max(1);
    let tiles_per_block = tiles.div_ceil(launch::blocks(stream, tiles, 16));
    let grid = tiles.div_ceil(tiles_per_block);
    let (count, share) = (numbers.len() as u64, (tiles_per_block * tile) as u64);
    let (mut sums, mut total) = (stream.uninit::<T>(grid)?, stream.uninit(1)?);
    let (numbers, block_sums) = (numbers.write_on(stream)?, sums.write_on(stream)?);
    // SAFETY: the kernels stay within `count` numbers, a sum for each block, and the total.
    unsafe {
        // No block needs the sum of the last.
        stream.launch(
            &module.kernel("sum_shares")?,
            grid - 1,
            THREADS,
            0,
            &[&numbers, &count, &share, &block_sums],
        )?;
        stream.launch(
            &module.kernel("scan_shares")?,
            grid,
            THREADS,
            0,
            &[
                &numbers,
                &count,
                &share,
                &block_sums,
                &total.write_on(stream)?,
            ],
        )?;
    }
    Ok(total)
}
