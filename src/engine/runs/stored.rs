//! A sorted run that has left the device.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::spill::{RunWriter, SpilledRun};
use crate::Result;
use crate::columns::used_bytes;
use crate::engine::compare::BoundaryRow;
use crate::engine::context::SortContext;
use crate::engine::gpu::yield_now;
use crate::engine::host::BatchStream;
use crate::engine::host_memory::SharedBuffers;
use crate::engine::host_rows::HostRows;
use crate::engine::layout::RowsSize;
use crate::engine::pipeline::Columns;

#[derive(Clone)]
pub(super) struct StoredRun {
    storage: Storage,
    /// Set if the run has as many rows as the limit.
    pub last_row: Option<BoundaryRow>,
    /// How many merges its rows have been through.
    pub level: u32,
}

#[derive(Clone)]
enum Storage {
    /// One batch in each, so that a reader frees them as it goes.
    Memory(Vec<HostRows>, Arc<SharedBuffers>),
    Disk(SpilledRun),
}

/// The few rows within a small limit never go to disk.
fn must_spill(context: &SortContext, bytes: usize) -> bool {
    context.memory.is_short() && (context.spec.limit.is_none() || bytes > 1 << 20)
}

impl StoredRun {
    /// Keeps `batches` in memory, or in a file if the host is short of it. Writing blocks.
    pub async fn collect(
        context: &SortContext,
        mut batches: BatchStream,
        columns: Columns,
    ) -> Result<Self> {
        let (mut held, mut file) = (Vec::new(), None::<RunWriter>);
        let (mut rows, mut held_bytes, mut last_row) = (0, 0, None);
        let (text_on_host, mut shared) = (context.text_on_host(), SharedBuffers::default());
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows();
            last_row = Some(BoundaryRow::last_of(&batch, context.floats));
            if let Some(file) = &mut file {
                file.write(&batch)?;
                // While the disk is the slower side nothing else waits, and a cancel would go unseen.
                yield_now().await;
                continue;
            }
            let size = match columns {
                Columns::Pushed => context.layout.size(&batch, &text_on_host),
                Columns::Output => RowsSize {
                    host: used_bytes(&batch),
                    ..RowsSize::default()
                },
            };
            let schema = batch.schema();
            held_bytes += size.host;
            let rows = held.push_mut(context.memory.hold(vec![batch], size));
            if columns == Columns::Pushed {
                shared.add(&context.memory, &context.layout, rows);
            }
            if must_spill(context, held_bytes + shared.bytes) {
                let writer = RunWriter::create(&*context.host, schema, !text_on_host.is_empty())?;
                let file = file.insert(writer);
                held.drain(..)
                    .try_for_each(|rows| file.write(&rows.batches[0]))?;
            }
        }
        let storage = match file {
            Some(file) => Storage::Disk(file.finish()?),
            None => Storage::Memory(held, shared.into()),
        };
        // The row would keep its whole slab alive, and only a limit has use for it.
        let last_row = last_row.filter(|_| context.spec.limit == Some(rows));
        Ok(Self {
            storage,
            last_row,
            level: 0,
        })
    }

    /// The batches, if they are in memory.
    pub fn in_memory(&self) -> Option<&[HostRows]> {
        match &self.storage {
            Storage::Memory(held, _) => Some(held),
            Storage::Disk(_) => None,
        }
    }

    /// Whether it holds memory that the host has run short of since.
    pub fn must_spill(&self, context: &SortContext) -> bool {
        let Storage::Memory(held, shared) = &self.storage else {
            return false;
        };
        let bytes = || shared.bytes + held.iter().map(|rows| rows.size.host).sum::<usize>();
        context.memory.is_short() && must_spill(context, bytes())
    }

    pub fn read(self) -> BatchStream {
        match self.storage {
            Storage::Memory(held, shared) => each(held, shared)
                .map_ok(|rows| rows.batches[0].clone())
                .boxed(),
            Storage::Disk(file) => file.read(),
        }
    }

    /// Each batch of all pushed columns with its size, and with its reservation if it has one.
    pub fn read_held(self, context: &Arc<SortContext>) -> BoxStream<'static, Result<HostRows>> {
        let (text_on_host, context) = (context.text_on_host(), Arc::clone(context));
        let hold = move |batch: RecordBatch| {
            let mut size = context.layout.size(&batch, &text_on_host);
            // It may have a dictionary and text of its own.
            size.host = used_bytes(&batch);
            HostRows::unreserved(vec![batch], size)
        };
        match self.storage {
            Storage::Memory(held, shared) => each(held, shared),
            Storage::Disk(file) => file.read().map_ok(hold).boxed(),
        }
    }
}

/// The stream keeps `shared` reserved until it drops.
fn each(held: Vec<HostRows>, shared: Arc<SharedBuffers>) -> BoxStream<'static, Result<HostRows>> {
    let with_shared = move |rows| {
        let _reserved = &shared;
        Ok(rows)
    };
    stream::iter(held).map(with_shared).boxed()
}
