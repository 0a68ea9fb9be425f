//! What a sort borrows from the program around it: a memory budget and spill files.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use parking_lot::Mutex;

use super::used_bytes;

/// The result of a call to a [`Host`]. Its error comes back as [`Error::Spill`](crate::Error::Spill).
pub type HostResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The host memory and disk of one sort.
pub trait Host: Send + Sync {
    /// Reserves `bytes`, if there is room. A sort that is refused keeps its rows elsewhere.
    fn try_grow(&self, bytes: usize) -> bool;
    /// Ends a reservation.
    fn shrink(&self, bytes: usize);
    /// Whether it grants every reservation. A sort then spends a little more memory on speed.
    fn is_unlimited(&self) -> bool {
        false
    }
    /// Whether it wants the rows back after a failure. If not, they leave it as they reach the device.
    fn needs_rows_back(&self) -> bool {
        true
    }
    /// Under a limit: no row whose first key comes after this one value need be pushed any more.
    fn note_last_key(&self, _key: &dyn Array) {}
    /// Called when a failed sort hands its rows back. The host may end all reservations now, and
    /// ignore the calls to `shrink` that follow as cancelled work winds down.
    fn release_all(&self) {}
    /// Starts a temporary file. It is called on the engine's threads and may block.
    fn create_spill(&self, schema: &SchemaRef) -> HostResult<Box<dyn SpillWriter>>;
}

/// A spill file that is being written. Its methods may block.
pub trait SpillWriter: Send {
    /// Appends a batch.
    fn write(&mut self, batch: &RecordBatch) -> HostResult<()>;
    /// Ends a file of one batch or more.
    fn finish(self: Box<Self>) -> HostResult<Arc<dyn SpillFile>>;
}

/// A whole spill file, deleted when it and its readers have dropped.
pub trait SpillFile: Send + Sync {
    /// Reads it from the start. The stream may be polled on any thread.
    fn read(&self) -> BoxStream<'static, HostResult<RecordBatch>>;
}

/// A host with no memory limit, which therefore never spills.
#[derive(Debug, Clone, Copy)]
pub struct UnlimitedHost;

impl Host for UnlimitedHost {
    fn try_grow(&self, _bytes: usize) -> bool {
        true
    }

    fn shrink(&self, _bytes: usize) {}

    fn is_unlimited(&self) -> bool {
        true
    }

    fn create_spill(&self, _schema: &SchemaRef) -> HostResult<Box<dyn SpillWriter>> {
        Err("this host has no disk".into())
    }
}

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

/// The rows of a run that a job has taken, for the CPU if that job fails. `None` if some of them
/// are only on the device, or if the host needed their memory.
pub(super) type Backup = Mutex<Option<Vec<Arc<HostRows>>>>;

/// Consecutive batches in host memory.
#[derive(Clone)]
pub(super) struct HostRows {
    pub batches: Vec<RecordBatch>,
    pub bytes: usize,
    /// Empty for the bounded amount that a sort holds on its way to the device or the disk.
    pub reservations: Vec<Arc<Reservation>>,
}

impl HostRows {
    pub fn unreserved(batches: Vec<RecordBatch>, bytes: usize) -> Self {
        Self {
            batches,
            bytes,
            reservations: Vec::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// The earlier and the later half of the rows, or just the one row.
    pub fn halves(&self) -> impl Iterator<Item = Self> + use<> {
        let (mut earlier, mut later) = (Vec::new(), Vec::new());
        let mut wanted = self.rows() / 2;
        for batch in &self.batches {
            let (rows, cut) = (batch.num_rows(), wanted.min(batch.num_rows()));
            earlier.extend((cut > 0).then(|| batch.slice(0, cut)));
            later.extend((cut < rows).then(|| batch.slice(cut, rows - cut)));
            wanted -= cut;
        }
        let halves = [earlier, later].map(|batches| Self {
            bytes: batches.iter().map(used_bytes).sum(),
            batches,
            reservations: self.reservations.clone(),
        });
        halves.into_iter().filter(|half| !half.batches.is_empty())
    }

    /// Joins neighbours into chunks of up to `most_bytes`.
    pub fn group(pieces: impl IntoIterator<Item = Self>, most_bytes: usize) -> Vec<Self> {
        let mut chunks = Vec::<Self>::new();
        for piece in pieces {
            match chunks
                .last_mut()
                .filter(|chunk| chunk.bytes + piece.bytes <= most_bytes)
            {
                Some(chunk) => {
                    chunk.bytes += piece.bytes;
                    chunk.batches.extend(piece.batches);
                    chunk.reservations.extend(piece.reservations);
                }
                None => chunks.push(piece),
            }
        }
        chunks
    }
}
