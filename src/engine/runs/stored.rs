//! A sorted run that has left the device.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};

use crate::engine::compare::Bound;
use crate::engine::context::SortContext;
use crate::engine::gpu::yield_now;
use crate::engine::host::HostRows;
use crate::engine::{BatchStream, HostResult, SpillFile, SpillWriter, used_bytes};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct StoredRun {
    place: Place,
    /// Set if the run has as many rows as the limit.
    pub last_row: Option<Bound>,
    /// How many merges its rows have been through.
    pub level: u32,
}

#[derive(Clone)]
enum Place {
    /// One batch in each, so that a reader frees them as it goes.
    Memory(Vec<HostRows>),
    Disk(Arc<dyn SpillFile>),
}

fn spill_result<T>(result: HostResult<T>) -> Result<T> {
    result.map_err(|error| Error::Spill(error.into()))
}

/// The few rows within a small limit never go to disk.
fn must_spill(context: &SortContext, bytes: usize) -> bool {
    context.is_short_of_memory() && (context.spec.limit.is_none() || bytes > 1 << 20)
}

impl StoredRun {
    /// Keeps `batches` in memory, or in a file if the host is short of it. Writing blocks.
    pub async fn collect(context: &SortContext, mut batches: BatchStream) -> Result<Self> {
        let mut held = Vec::new();
        let mut file: Option<Box<dyn SpillWriter>> = None;
        let (mut rows, mut held_bytes, mut last_row) = (0, 0, None);
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows();
            last_row = Some(Bound::last_of(&batch, context.floats));
            if let Some(file) = &mut file {
                spill_result(file.write(&batch))?;
                // While the disk is the slower side nothing else waits, and a cancel would go unseen.
                yield_now().await;
                continue;
            }
            let (schema, bytes) = (batch.schema(), used_bytes(&batch));
            held.push(context.hold(vec![batch], bytes));
            held_bytes += bytes;
            if must_spill(context, held_bytes) {
                let file = file.insert(spill_result(context.host.create_spill(&schema))?);
                held.drain(..)
                    .try_for_each(|rows| spill_result(file.write(&rows.batches[0])))?;
            }
        }
        let place = match file {
            Some(file) => Place::Disk(spill_result(file.finish())?),
            None => Place::Memory(held),
        };
        // The row would keep its whole slab alive, and only a limit has use for it.
        let last_row = last_row.filter(|_| context.spec.limit == Some(rows));
        Ok(Self {
            place,
            last_row,
            level: 0,
        })
    }

    /// The batches, if they are in memory.
    pub fn in_memory(&self) -> Option<&[HostRows]> {
        match &self.place {
            Place::Memory(held) => Some(held),
            Place::Disk(_) => None,
        }
    }

    /// Whether it holds memory that the host has run short of since.
    pub fn must_spill(&self, context: &SortContext) -> bool {
        context.is_short_of_memory()
            && self
                .in_memory()
                .is_some_and(|held| must_spill(context, held.iter().map(|rows| rows.bytes).sum()))
    }

    pub fn read(self) -> BatchStream {
        self.read_held()
            .map_ok(|rows| RecordBatch::clone(&rows.batches[0]))
            .boxed()
    }

    /// Each batch with its size, and with its reservation if it has one.
    pub fn read_held(self) -> stream::BoxStream<'static, Result<HostRows>> {
        match self.place {
            Place::Memory(held) => stream::iter(held).map(Ok).boxed(),
            Place::Disk(file) => {
                let hold = |batch: RecordBatch| {
                    let bytes = used_bytes(&batch);
                    HostRows::unreserved(vec![batch], bytes)
                };
                file.read()
                    .map(move |batch| spill_result(batch).map(hold))
                    .boxed()
            }
        }
    }
}
