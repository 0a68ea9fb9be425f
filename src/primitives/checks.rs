//! Checks on the device: whether keys are in order, and whether segments are valid.

use std::ops::Range;

use super::launch::{self, THREADS};
use super::number::Encoding;
use super::segments::SegmentsArgument;
use super::{Direction, InvalidSort, MAX_ITEMS, Number, RadixSort, Segments, Sort};
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Program, Stream, kernel_struct, kernels};

kernel_struct! {
    /// A fault is the complement of the first faulty segment's index, so zero is none.
    struct SegmentReport as "SegmentReport" {
        malformed: u32,
        overlapping: u32,
        extent: u32,
        longest: u32,
    }
}

kernels! {
    struct CheckKernels {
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

fn program() -> Program {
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

impl Segments {
    /// The segments `begins[i]..ends[i]`, from offsets on the device. They are copied.
    pub fn new(
        stream: &Stream,
        begins: &DeviceBuffer<u64>,
        ends: &DeviceBuffer<u64>,
    ) -> Result<Self> {
        let count = begins.len();
        InvalidSort::check_lengths(count, ends.len())?;
        InvalidSort::check_count(count)?;
        let kernels = CheckKernels::load(stream.device(), program())?;
        let blocks = launch::blocks_for_items(stream, count);
        let mut segments = Self {
            begins: stream.uninit(count)?,
            ends: stream.uninit(count)?,
            extent: 0,
            longest: 0,
        };
        let (mut keys, mut order) = (stream.uninit::<u32>(count)?, stream.uninit::<u32>(count)?);
        let mut reports = stream.zeroed::<SegmentReport>(1)?;
        let report = reports.write_on(stream)?;

        // SAFETY: every buffer but the report has `count` items.
        unsafe {
            kernels.narrow_segments(
                stream,
                blocks,
                begins.read_on(stream)?,
                ends.read_on(stream)?,
                count as u64,
                MAX_ITEMS as u64,
                segments.begins.write_on(stream)?,
                segments.ends.write_on(stream)?,
                keys.write_on(stream)?,
                report,
            )?;
        }
        RadixSort::new().sort_with_indices(stream, &mut keys, &mut order)?;
        let (listed, order) = (segments.argument(stream)?, order.read_on(stream)?);
        // SAFETY: `order` is a permutation of the segments' indices.
        unsafe { kernels.find_overlap(stream, blocks, listed, order, report) }?;

        match stream.download(&reports)?[0] {
            SegmentReport {
                malformed: 0,
                overlapping: 0,
                extent,
                longest,
            } => Ok(Self {
                extent,
                longest,
                ..segments
            }),
            SegmentReport {
                malformed: 0,
                overlapping,
                ..
            } => Err(InvalidSort::OverlappingSegment(!overlapping as usize).into()),
            SegmentReport { malformed, .. } => {
                Err(InvalidSort::MalformedSegment(!malformed as usize).into())
            }
        }
    }

    /// The segments in `ranges`, from offsets on the host.
    pub fn from_ranges(
        stream: &Stream,
        ranges: impl IntoIterator<Item = Range<u64>>,
    ) -> Result<Self> {
        let (begins, ends): (Vec<_>, Vec<_>) = ranges
            .into_iter()
            .map(|range| (range.start, range.end))
            .unzip();
        Self::new(stream, &stream.upload(&begins)?, &stream.upload(&ends)?)
    }
}
