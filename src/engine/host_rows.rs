//! A sort's rows in host memory, and the reservations that cover them.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::host::Host;
use super::layout::RowsSize;
use super::sizes::StepSizes;

/// Bytes of a host's budget, until this drops.
pub(super) struct Reservation {
    host: Arc<dyn Host>,
    bytes: usize,
}

impl Reservation {
    pub fn try_new(host: &Arc<dyn Host>, bytes: usize) -> Option<Self> {
        host.try_grow(bytes).then(|| Self {
            host: Arc::clone(host),
            bytes,
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.host.shrink(self.bytes);
    }
}

/// Consecutive batches.
#[derive(Clone)]
pub(super) struct HostRows {
    pub batches: Vec<RecordBatch>,
    pub size: RowsSize,
    /// Empty for the bounded amount that a sort holds on its way to the device or the disk.
    pub reservations: Vec<Arc<Reservation>>,
}

impl HostRows {
    pub fn unreserved(batches: Vec<RecordBatch>, size: RowsSize) -> Self {
        Self {
            batches,
            size,
            reservations: Vec::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// Removes and returns the first `rows` rows. Both parts keep the reservations.
    pub fn split_front(&mut self, rows: usize) -> Self {
        let (all_rows, mut wanted, mut front) = (self.rows(), rows, Vec::new());
        for batch in std::mem::take(&mut self.batches) {
            let (len, cut) = (batch.num_rows(), wanted.min(batch.num_rows()));
            front.extend((cut > 0).then(|| batch.slice(0, cut)));
            self.batches
                .extend((cut < len).then(|| batch.slice(cut, len - cut)));
            wanted -= cut;
        }
        let size = self.size.share(rows, all_rows);
        self.size = self.size.share(all_rows - rows, all_rows);
        Self {
            batches: front,
            size,
            reservations: self.reservations.clone(),
        }
    }

    /// Joins neighbours into chunks.
    pub fn group(pieces: impl IntoIterator<Item = Self>, sizes: StepSizes) -> Vec<Self> {
        let (mut chunks, mut rows) = (Vec::<Self>::new(), 0);
        for piece in pieces {
            rows += piece.rows();
            match chunks.last_mut() {
                Some(chunk) if sizes.is_one_chunk(rows, &chunk.size, &piece.size) => {
                    chunk.size.add(&piece.size);
                    chunk.batches.extend(piece.batches);
                    chunk.reservations.extend(piece.reservations);
                }
                _ => rows = chunks.push_mut(piece).rows(),
            }
        }
        chunks
    }
}
