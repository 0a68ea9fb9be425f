//! How large the batches of a download are, and the pieces that a worker fetches at a time.

use std::ops::{Range, RangeInclusive};

use super::output::SortedRun;
use super::plan::BatchSize;
use crate::device::SLOT_BYTES;
use crate::engine::gpu::worker_count;

/// Below this, a piece's calls to the driver outweigh its copy.
const LEAST_PIECE_BYTES: usize = 256 << 10;
/// Wide rows come in shorter batches and pieces, so that every worker has a lane.
const MOST_PIECE_BYTES: usize = 8 << 20;
/// A piece takes this many wide rows even if they pass a slot. Each of its columns has a cost, here
/// and for the consumer, and so has each page that it shares with the next piece.
const WIDE_PIECE_ROWS: RangeInclusive<usize> = 8192..=32_768;

pub(super) struct Cuts {
    pub batch_rows: usize,
    pub batch_bytes: usize,
    /// The most for a piece of several batches.
    piece: BatchSize,
}

impl Cuts {
    pub fn new(run: &SortedRun, scratch_bytes: usize) -> Self {
        // A small output is still shared among all workers.
        let (worker_rows, row_bytes) = (run.rows / worker_count(), run.row_bytes());
        let wide_rows = (worker_rows / 8).clamp(*WIDE_PIECE_ROWS.start(), *WIDE_PIECE_ROWS.end());
        let data = (worker_rows * row_bytes)
            .clamp(LEAST_PIECE_BYTES, SLOT_BYTES)
            .max(wide_rows * row_bytes);
        let most_bytes = MOST_PIECE_BYTES.min(scratch_bytes / 2);
        Self {
            batch_rows: data / row_bytes / 1024 * 1024,
            batch_bytes: most_bytes,
            piece: BatchSize {
                data,
                footprint: (data + data / 4).min(most_bytes).min(scratch_bytes / 8),
            },
        }
    }

    /// The batches and the data of each piece, and the largest footprint of any.
    pub fn pieces(&self, batches: &[BatchSize]) -> (Vec<(Range<usize>, usize)>, usize) {
        let (mut pieces, mut lane_bytes) = (Vec::<(Range<usize>, usize)>::new(), 0);
        let (mut data, mut footprint) = (0, 0);
        for (batch, size) in batches.iter().enumerate() {
            (data, footprint) = (data + size.data, footprint + size.footprint);
            match pieces.last_mut() {
                Some(piece) if data <= self.piece.data && footprint <= self.piece.footprint => {
                    *piece = (piece.0.start..batch + 1, data)
                }
                _ => {
                    pieces.push((batch..batch + 1, size.data));
                    (data, footprint) = (size.data, size.footprint);
                }
            }
            lane_bytes = footprint.next_multiple_of(256).max(lane_bytes);
        }
        (pieces, lane_bytes)
    }
}
