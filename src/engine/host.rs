//! What a sort borrows from the program around it: a memory budget and spill files.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;

/// Batches from the engine.
pub(super) type BatchStream = BoxStream<'static, crate::Result<RecordBatch>>;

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
