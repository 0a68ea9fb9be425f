//! Reductions of many ranges of one buffer, which may overlap. `kernels/device/range_reduce.h` has the method.

use super::launch::{self, THREADS};
use super::segments::SegmentsArgument;
use crate::Result;
use crate::device::{Code, DeviceBuffer, DevicePtr, Program, Stream, kernel_enum, kernels};

kernel_enum! {
    pub(crate) enum Reduction as "Reduction" {
        /// The greatest `u32`.
        Max32 = "MAX_32",
        /// Sums of integers of this many bits, which wrap.
        Add64 = "ADD_64",
        Add128 = "ADD_128",
        Add256 = "ADD_256",
        /// Sums of two 32-bit integers and one of 64 bits, each by itself.
        AddIntervals = "ADD_INTERVALS",
        /// Sums of pairs of `f64`: a number, and a small correction to it that starts as 0.
        AddFloats = "ADD_FLOATS",
    }
}

impl Reduction {
    /// The size of a value.
    pub fn bytes(self) -> usize {
        match self {
            Self::Max32 => 4,
            Self::Add64 => 8,
            Self::Add128 | Self::AddIntervals | Self::AddFloats => 16,
            Self::Add256 => 32,
        }
    }
}

kernels! {
    struct RangeKernels {
        fn build_level(
            reduction: Code<Reduction>,
            below: DevicePtr<u8>,
            level: DevicePtr<u8>,
            count: u64,
        );
        fn reduce_ranges(
            reduction: Code<Reduction>,
            values: DevicePtr<u8>,
            value_count: u64,
            nodes: DevicePtr<u8>,
            ranges: SegmentsArgument,
            results: DevicePtr<u8>,
        );
    }
}

pub(crate) fn range_reduce_program() -> Program {
    RangeKernels::checked(Program::file("device/range_reduce.h").define("BLOCK_THREADS", THREADS))
}

/// `count` ranges on the device. One that ends before it begins is empty, and reduces to zeros.
#[derive(Clone, Copy)]
pub(crate) struct Ranges {
    pub begins: DevicePtr<u32>,
    pub ends: DevicePtr<u32>,
    pub count: usize,
    /// No range has more values.
    pub max_len: usize,
}

/// The reduction of each range of `values`. Each takes two steps at most for every doubling of its
/// length. It does not wait for the stream.
///
/// # Safety
/// The ranges must be claimed for `stream`, lie inside `values`, and be no longer than they say.
pub(crate) unsafe fn reduce_ranges(
    stream: &Stream,
    reduction: Reduction,
    values: &DeviceBuffer<u8>,
    ranges: Ranges,
) -> Result<DeviceBuffer<u8>> {
    let kernels = RangeKernels::load(stream.device(), range_reduce_program())?;
    let blocks = |items| launch::blocks_for_items(stream, items);
    let (size, code) = (reduction.bytes(), reduction.into());
    let len = values.len() / size;
    let levels = 1..=ranges.max_len.min(len).max(1).ilog2();
    let mut tree = stream.uninit::<u8>(levels.clone().map(|level| (len >> level) * size).sum())?;
    let mut results = stream.uninit(ranges.count * size)?;
    let (values, nodes) = (values.read_on(stream)?, tree.write_on(stream)?);

    let (mut below, mut level) = (values, nodes);
    for count in levels.map(|level| len >> level) {
        // SAFETY: the level below has twice as many nodes.
        unsafe { kernels.build_level(stream, blocks(count), code, below, level, count as u64) }?;
        (below, level) = (level, level.offset(count * size));
    }
    let listed = SegmentsArgument {
        begins: ranges.begins,
        ends: ranges.ends,
        count: ranges.count as u64,
    };
    let (blocks, to) = (blocks(ranges.count), results.write_on(stream)?);
    // SAFETY: a range reads no node that is longer than itself, and each has a result.
    unsafe { kernels.reduce_ranges(stream, blocks, code, values, len as u64, nodes, listed, to) }?;
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::{Device, DeviceSelector};

    #[test]
    fn every_range_of_a_buffer_has_its_own_sum() -> Result<()> {
        let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
        for len in [1u32, 2, 31, 64, 75] {
            let values =
                Vec::from_iter((0..u64::from(len)).map(|index| index.wrapping_mul(u64::MAX / 7)));
            let pairs = (0..=len).flat_map(|begin| (0..=len).map(move |end| (begin, end)));
            let (begins, ends): (Vec<_>, Vec<_>) = pairs.clone().unzip();
            let (begins, ends) = (stream.upload(&begins)?, stream.upload(&ends)?);
            let ranges = Ranges {
                begins: begins.read_on(&stream)?,
                ends: ends.read_on(&stream)?,
                count: ends.len(),
                max_len: values.len(),
            };
            let bytes = stream.upload(&values)?.cast()?;
            // SAFETY: the ranges lie inside the values.
            let sums = unsafe { reduce_ranges(&stream, Reduction::Add64, &bytes, ranges) }?;
            let sum = |(begin, end)| {
                (begin..end).fold(0u64, |sum, index: u32| {
                    sum.wrapping_add(values[index as usize])
                })
            };
            assert_eq!(
                stream.download(&sums.cast::<u64>()?)?,
                Vec::from_iter(pairs.map(sum))
            );
        }
        Ok(())
    }
}
