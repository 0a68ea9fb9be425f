//! Whether a buffer is in order.

use super::launch::{self, THREADS};
use super::number::Encoding;
use super::segments::SegmentsArgument;
use super::{Direction, Number};
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Program, Stream, kernel_struct, kernels};

kernel_struct! {
    /// A fault is the complement of the first faulty segment's index, so zero is none.
    pub(super) struct SegmentReport as "SegmentReport" {
        pub malformed: u32,
        pub overlapping: u32,
        pub extent: u32,
        pub longest: u32,
    }
}

kernels! {
    pub(super) struct CheckKernels {
        fn count_out_of_order(
            keys: DevicePtr<u8>,
            count: u64,
            key_bytes: u32,
            encoding: Encoding,
            total: DevicePtr<u64>,
        );
        fn narrow_segments(
            wide_begins: DevicePtr<u64>,
            wide_ends: DevicePtr<u64>,
            count: u64,
            limit: u64,
            begins: DevicePtr<u32>,
            ends: DevicePtr<u32>,
            keys: DevicePtr<u32>,
            report: DevicePtr<SegmentReport>,
        );
        fn find_overlap(
            segments: SegmentsArgument,
            order: DevicePtr<u32>,
            report: DevicePtr<SegmentReport>,
        );
    }
}

pub(super) fn program() -> Program {
    Program::file("device/checks.h").define("BLOCK_THREADS", THREADS)
}

#[cfg(test)]
pub(super) fn variant() -> Program {
    CheckKernels::checked(program())
}

/// Checks on the device whether `keys` are in order, and waits for the answer.
pub fn is_sorted<K: Number>(
    stream: &Stream,
    keys: &DeviceBuffer<K>,
    direction: Direction,
) -> Result<bool> {
    Ok(stream.download(&count_out_of_order(stream, keys, direction)?)? == [0])
}

/// Queues a count of the keys that belong before their predecessor, into a buffer of one item.
/// It is [`is_sorted`] without the wait.
pub fn count_out_of_order<K: Number>(
    stream: &Stream,
    keys: &DeviceBuffer<K>,
    direction: Direction,
) -> Result<DeviceBuffer<u64>> {
    let kernels = CheckKernels::load(stream.device(), program())?;
    let mut total = stream.zeroed(1)?;
    // SAFETY: the kernel reads `keys` and adds to `total`.
    unsafe {
        kernels.count_out_of_order(
            stream,
            launch::blocks_for_items(stream, keys.len()),
            keys.read_on(stream)?.cast(),
            keys.len() as u64,
            size_of::<K>() as u32,
            K::FORMAT.encoding(direction),
            total.write_on(stream)?,
        )?;
    }
    Ok(total)
}
