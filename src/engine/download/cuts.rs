//! How large the batches of a download are, and the pieces that a worker fetches at a time.

use std::ops::Range;

use super::output::SortedRun;
use super::plan::BatchSize;
use crate::device::SLOT_BYTES;
use crate::engine::gpu::worker_count;

/// Below this, a piece's calls to the driver outweigh its copy.
const LEAST_PIECE_BYTES: usize = 256 << 10;
/// Wide rows come in shorter batches, so that every worker has a lane.
const MOST_BATCH_BYTES: usize = 8 << 20;
/// Batches of this many rows are not cut to fit a piece.
const USUAL_BATCH_ROWS: usize = 8192;
/// Nor of this many, if there are several for each worker. A consumer pays for each column of each.
const LARGE_BATCH_ROWS: usize = 4 * USUAL_BATCH_ROWS;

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
        let data = (worker_rows * row_bytes).clamp(LEAST_PIECE_BYTES, SLOT_BYTES);
        let uncut_rows = (worker_rows / 8).clamp(USUAL_BATCH_ROWS, LARGE_BATCH_ROWS);
        Self {
            batch_rows: (data / row_bytes).max(uncut_rows) / 1024 * 1024,
            batch_bytes: MOST_BATCH_BYTES.min(scratch_bytes / 2),
            piece: BatchSize {
                data,
                footprint: (SLOT_BYTES + SLOT_BYTES / 4).min(scratch_bytes / 8),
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
