//! Kernels of one's own that include the warp and block sorts, to find the median of each row.
//!
//! `cargo run --no-default-features --example block_sort`, under `emulator/run` if there is no GPU.

use datafusion_gpu_sort::Result;
use datafusion_gpu_sort::device::{Device, DeviceSelector, Program};

const MEDIANS: &str = r#"
#include "block/sort.h"

// A row of up to 128 * 3 numbers for each block.
KERNEL(128) of_long_rows(const u32* rows, u32 width, u32* medians) {
    __shared__ BlockSort<u32, NoValue, 128, 3, MERGE> sorter;
    auto row = sorter.load(rows + blockIdx.x * width, nullptr, width);
    sorter.sort(row, width);
    for (u32 i = 0; i < 3; ++i) {
        if (threadIdx.x * 3 + i == width / 2) medians[blockIdx.x] = row.keys[i];
    }
}

// A row of up to 8 numbers for each 8 lanes.
KERNEL(128) of_short_rows(const u32* rows, u32 width, u32* medians) {
    using Sorter = WarpSort<u32, NoValue, 8>;
    const u32 index = (blockIdx.x * 128 + threadIdx.x) / 8;
    Sorter::Items row = {};
    Sorter::load<STRIPED>(rows + index * width, width, row.keys);
    Sorter::sort(row, width);
    if (Sorter::lane() == width / 2) medians[index] = row.keys[0];
}"#;

const ROWS: usize = 32;

fn main() -> Result<()> {
    let device = Device::open(&DeviceSelector::Auto)?;
    let (stream, module) = (device.stream()?, device.load(&Program::new(MEDIANS))?);

    for (kernel, width, blocks) in [
        ("of_long_rows", 301u32, ROWS),
        ("of_short_rows", 7, ROWS * 8 / 128),
    ] {
        let mut numbers: Vec<_> = (0..ROWS as u32 * width)
            .map(|place| place.wrapping_mul(2_654_435_761) >> 22)
            .collect();
        let (rows, mut medians) = (stream.upload(&numbers)?, stream.zeroed::<u32>(ROWS)?);
        let (from, to) = (rows.read_on(&stream)?, medians.write_on(&stream)?);
        // SAFETY: the grid covers exactly the rows, and a row fits the kernel's tile.
        unsafe {
            stream.launch(
                &module.kernel(kernel)?,
                blocks,
                128,
                0,
                &[&from, &width, &to],
            )
        }?;

        let medians = stream.download(&medians)?;
        for (row, median) in numbers.chunks_mut(width as usize).zip(&medians) {
            assert_eq!(row.select_nth_unstable(width as usize / 2).1, median);
        }
        println!("medians of rows of {width}: {:?} ...", &medians[..8]);
    }
    Ok(())
}
