//! How large record batches and device batches are.

use std::ops::{Range, RangeInclusive};

use crate::device::SLOT_BYTES;

/// Below this, a device batch's calls to the driver outweigh its copy.
const MIN_TRANSFER_BYTES: usize = 256 << 10;
/// Wide rows come in shorter batches, so that every worker has a lane.
const MAX_TRANSFER_BYTES: usize = 8 << 20;
/// A device batch takes this many wide rows even if they pass a pinned slot. Each of its columns has a
/// cost, here and for the consumer, and so has each page that it shares with the next one.
const WIDE_TRANSFER_ROWS: RangeInclusive<usize> = 8192..=32_768;

/// What the caller of a gather asks for, and what it has room for.
#[derive(Clone, Copy)]
pub(crate) struct GatherLimits {
    /// How many rows come out.
    pub rows: usize,
    /// If the sort drops rows: at most how many it gives, over all its gathers.
    pub kept_rows: Option<usize>,
    pub batch_rows: usize,
    /// A record batch ends at about this size.
    pub batch_bytes: usize,
    /// The device memory for batches that are under way, unless one row is larger.
    pub scratch_bytes: usize,
    /// The threads that take device batches, and how many those have under way at most.
    pub workers: usize,
    pub max_lanes: usize,
}

#[derive(Clone, Copy)]
pub(super) struct BatchSize {
    /// The bytes of its buffers.
    pub data: usize,
    /// All the memory that it takes on its way: its data, its tasks, and what the host gathers.
    pub footprint: usize,
}

pub(super) struct TransferSizes {
    pub batch_rows: usize,
    pub batch_bytes: usize,
    /// The most for a device batch of several record batches.
    transfer: BatchSize,
}

impl TransferSizes {
    pub fn new(row_bytes: usize, limits: &GatherLimits) -> Self {
        // A small output is still shared among all workers.
        let worker_rows = limits.rows / limits.workers;
        let (min_rows, max_rows) = WIDE_TRANSFER_ROWS.into_inner();
        let data = (worker_rows * row_bytes)
            .clamp(MIN_TRANSFER_BYTES, SLOT_BYTES)
            .max((worker_rows / 8).clamp(min_rows, max_rows) * row_bytes);
        let max_bytes = MAX_TRANSFER_BYTES.min(limits.scratch_bytes / 2);
        Self {
            batch_rows: (data / row_bytes / 1024 * 1024).min(limits.batch_rows),
            batch_bytes: max_bytes.min(limits.batch_bytes),
            transfer: BatchSize {
                data,
                footprint: (data + data / 4)
                    .min(max_bytes)
                    .min(limits.scratch_bytes / 8),
            },
        }
    }

    /// The record batches and the data of each device batch, and the largest footprint of any.
    pub fn group(&self, batches: &[BatchSize]) -> (Vec<(Range<usize>, usize)>, usize) {
        let (mut groups, mut lane_bytes) = (Vec::<(Range<usize>, usize)>::new(), 0);
        let (mut data, mut footprint) = (0, 0);
        for (batch, size) in batches.iter().enumerate() {
            (data, footprint) = (data + size.data, footprint + size.footprint);
            let fits = data <= self.transfer.data && footprint <= self.transfer.footprint;
            match groups.last_mut() {
                Some(group) if fits => *group = (group.0.start..batch + 1, data),
                _ => {
                    groups.push((batch..batch + 1, size.data));
                    (data, footprint) = (size.data, size.footprint);
                }
            }
            lane_bytes = footprint.next_multiple_of(256).max(lane_bytes);
        }
        (groups, lane_bytes)
    }
}
