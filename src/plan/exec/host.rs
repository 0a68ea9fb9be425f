//! Gives the engine access to DataFusion's memory pool and spill files.

use std::sync::{Arc, Weak};

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::spill_file::SpillFile as TempFile;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;

use super::memory::SortReservation;
use super::prune::ScanFilter;
use crate::engine::{Host, HostResult, SpillFile, SpillWriter};

pub struct SessionHost {
    pub memory: Arc<SortReservation>,
    pub context: Arc<TaskContext>,
    pub metrics: SpillMetrics,
    pub can_reread: bool,
    pub scan_filter: Option<Weak<ScanFilter>>,
    /// The query's runtime. Spill files are read on its blocking threads.
    pub runtime: Handle,
}

pub fn is_unlimited(context: &TaskContext) -> bool {
    matches!(context.memory_pool().memory_limit(), MemoryLimit::Infinite)
}

impl Host for SessionHost {
    fn try_grow(&self, bytes: usize) -> bool {
        self.memory.try_grow(bytes)
    }

    fn shrink(&self, bytes: usize) {
        self.memory.shrink(bytes);
    }

    fn is_unlimited(&self) -> bool {
        is_unlimited(&self.context)
    }

    fn needs_rows_back(&self) -> bool {
        !self.can_reread
    }

    fn note_last_key(&self, key: &dyn Array) {
        let filter = self.scan_filter.as_ref().and_then(Weak::upgrade);
        if let Some(Err(error)) = filter.map(|filter| filter.end_at(key)) {
            log::debug!("the scans go unpruned: {error}");
        }
    }

    fn release_all(&self) {
        self.memory.leave();
    }

    fn create_spill(&self, schema: &SchemaRef) -> HostResult<Box<dyn SpillWriter>> {
        let _entered = self.runtime.enter();
        let manager = SpillManager::new(
            self.context.runtime_env(),
            self.metrics.clone(),
            schema.clone(),
        )
        .with_compression_type(self.context.session_config().spill_compression());
        let mut file = manager.create_in_progress_file("GpuSortExec")?;
        let runtime = self.runtime.clone();
        // DataFusion does not export the type of `file`, so a closure holds it.
        let write = move |batch: Option<&RecordBatch>| match batch {
            Some(batch) => file.append_batch(batch).map(|_| None),
            None => file.finish(),
        };
        Ok(Box::new(SpillFileWriter {
            write,
            manager,
            runtime,
        }))
    }
}

struct SpillFileWriter<W> {
    /// Appends a batch, or with none ends the file and returns it.
    write: W,
    manager: SpillManager,
    runtime: Handle,
}

impl<W> SpillWriter for SpillFileWriter<W>
where
    W: FnMut(Option<&RecordBatch>) -> datafusion::error::Result<Option<Arc<dyn TempFile>>> + Send,
{
    fn write(&mut self, batch: &RecordBatch) -> HostResult<()> {
        let _entered = self.runtime.enter();
        (self.write)(Some(batch))?;
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> HostResult<Arc<dyn SpillFile>> {
        let _entered = self.runtime.enter();
        Ok(Arc::new(FinishedSpillFile {
            file: (self.write)(None)?.ok_or("a spill file has no batch")?,
            manager: self.manager.clone(),
            runtime: self.runtime.clone(),
        }))
    }
}

struct FinishedSpillFile {
    file: Arc<dyn TempFile>,
    manager: SpillManager,
    runtime: Handle,
}

impl SpillFile for FinishedSpillFile {
    fn read(&self) -> BoxStream<'static, HostResult<RecordBatch>> {
        let (file, manager, runtime) = (
            self.file.clone(),
            self.manager.clone(),
            self.runtime.clone(),
        );
        let open = async move { manager.read_spill_as_stream_unbuffered(file, None) };
        let mut batches = stream::once(open).try_flatten().err_into().boxed();
        stream::poll_fn(move |cx| {
            let _entered = runtime.enter();
            batches.poll_next_unpin(cx)
        })
        .boxed()
    }
}
