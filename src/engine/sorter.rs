//! One sort, from its inputs to its output.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use parking_lot::{Mutex, RwLock};

use super::compare::BoundaryRow;
use super::context::SortContext;
use super::gpu::{Gpu, yield_now};
use super::host::{BatchStream, Host};
use super::limit::prune;
use super::metrics::SortMetrics;
use super::pending::Pending;
use super::runs::{RunSet, SortedBatch};
use super::sizes::StepSizes;
use super::spec::SortSpec;
use super::upload::InputIndex;
use crate::keys::FloatOrder;
use crate::{Error, Result};

/// A sort on the GPU. Clones are the same sort. Dropping them all, and the output, cancels it.
#[derive(Clone)]
pub struct Sorter(Arc<Shared>);

struct Shared {
    context: Arc<SortContext>,
    runs: futures::lock::Mutex<RunSet>,
    pending: Mutex<Vec<Arc<Mutex<Pending>>>>,
    // What inputs read for every batch, kept outside the lock on the runs.
    threshold: RwLock<Option<BoundaryRow>>,
    capacity: AtomicUsize,
    is_finished: AtomicBool,
}

impl Sorter {
    /// Starts a sort whose host memory and spill files come from `host`.
    pub fn new(gpu: &Gpu, spec: SortSpec, host: Arc<dyn Host>) -> Result<Self> {
        Self::with_float_order(gpu, spec, FloatOrder::Total, host)
    }

    pub(crate) fn with_float_order(
        gpu: &Gpu,
        spec: SortSpec,
        floats: FloatOrder,
        host: Arc<dyn Host>,
    ) -> Result<Self> {
        let context = Arc::new(SortContext::new(gpu, spec, floats, host)?);
        let runs = RunSet::new(&context)?;
        let capacity = runs.sizes().capacity.into();
        Ok(Self(Arc::new(Shared {
            context,
            runs: runs.into(),
            pending: Mutex::default(),
            threshold: RwLock::default(),
            capacity,
            is_finished: AtomicBool::new(false),
        })))
    }

    /// A way in for one partition. Several can push at the same time.
    pub fn input(&self) -> SortInput {
        let mut inputs = self.0.pending.lock();
        let pending = Arc::clone(inputs.push_mut(Arc::default()));
        SortInput {
            sorter: self.clone(),
            index: inputs.len(),
            pending,
        }
    }

    /// Moves the rows that it holds to the device or the disk, as if the host had refused memory.
    pub async fn release_host_memory(&self) -> Result<()> {
        self.context().memory.note_shortage();
        self.0.runs.lock().await.release_host_memory().await
    }

    /// Sorts all rows that were pushed, and refuses later ones. It succeeds only when the first
    /// batch is ready.
    pub async fn finish(&self) -> Result<SortedStream> {
        self.0.is_finished.store(true, Relaxed);
        let inputs = self.0.pending.lock().clone();
        for (pending, index) in inputs.iter().zip(1..) {
            self.submit_down_to(0, index, pending).await?;
            *pending.lock() = Pending::default();
        }
        let mut runs = self.0.runs.lock().await;
        let mut batches = runs.finish().await?;
        let first = batches.try_next().await?;
        // The stream ends only after this, so that a sort that is read to its end holds nothing.
        let cleared = stream::once(runs.clear()).try_filter_map(|()| future::ok(None));
        let batches = stream::iter(first.map(Ok)).chain(batches).chain(cleared);
        Ok(SortedStream(batches.boxed()))
    }

    /// After an error, once pushes have stopped: every pushed row that can be in the answer.
    /// `None` if some were only on the device, as the host was short of memory or had no use for them.
    pub async fn take_input(&self) -> Option<BatchStream> {
        let taken = self.0.runs.lock().await.take_rows()?;
        let inputs = std::mem::take(&mut *self.0.pending.lock());
        let pending = inputs
            .into_iter()
            .flat_map(|pending| std::mem::take(&mut *pending.lock()).into_batches());
        Some(taken.chain(stream::iter(pending).map(Ok)).boxed())
    }

    /// The sort's running totals.
    pub fn metrics(&self) -> Arc<SortMetrics> {
        Arc::clone(&self.context().metrics)
    }

    fn context(&self) -> &Arc<SortContext> {
        &self.0.context
    }

    fn sizes(&self) -> StepSizes {
        StepSizes {
            capacity: self.0.capacity.load(Relaxed),
        }
    }

    /// Moves chunks from `pending` into the runs while it has more than `bytes`.
    async fn submit_down_to(
        &self,
        bytes: usize,
        index: InputIndex,
        pending: &Mutex<Pending>,
    ) -> Result<()> {
        while pending.lock().bytes() > bytes {
            self.submit(index, pending).await?;
            // Tokio runs the input that was waiting for the runs on this thread, and only once we yield.
            yield_now().await;
        }
        Ok(())
    }

    async fn submit(&self, index: InputIndex, pending: &Mutex<Pending>) -> Result<()> {
        let mut runs = self.0.runs.lock().await;
        let Some(chunk) = pending.lock().next_chunk(self.sizes()) else {
            // `finish` took them while this input waited for the runs.
            return Ok(());
        };
        runs.make_room(chunk.rows, chunk.size.device).await?;
        let (context, batches) = (self.context(), pending.lock().take_chunk(&chunk));
        context.note_text_on_host(&chunk.size.text_on_host);
        runs.add(index, context.memory.hold(batches, chunk.size));

        self.0.threshold.write().clone_from(&runs.threshold);
        self.0.capacity.store(runs.sizes().capacity, Relaxed);
        Ok(())
    }
}

/// One partition's way into a [`Sorter`]. Its rows go to the device while more are being read.
pub struct SortInput {
    sorter: Sorter,
    index: InputIndex,
    pending: Arc<Mutex<Pending>>,
}

impl SortInput {
    /// Adds rows. It waits when the device is behind.
    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (shared, context) = (&self.sorter.0, self.sorter.context());
        context.spec.check_batch(&batch)?;
        let threshold = shared.threshold.read().clone();
        let pushed_rows = batch.num_rows();
        // After an error the rows are still added, so that `take_input` has them.
        let (batch, pruned) = match prune(&context.spec, threshold.as_ref(), &batch) {
            Ok(pruned) => (pruned, Ok(())),
            Err(error) => (batch, Err(error)),
        };
        let sizes = self.sorter.sizes();
        if batch.num_rows() > 0 {
            // Under the lock, so that `Sorter::finish` either sees these rows or is seen.
            let mut pending = self.pending.lock();
            if shared.is_finished.load(Relaxed) {
                let fault = "rows were pushed to a sort that has finished";
                return Err(Error::InvalidArgument(fault.into()));
            }
            pending.add(context, &batch, batch.num_rows() < pushed_rows, sizes);
        }
        pruned?;
        (self
            .sorter
            .submit_down_to(sizes.chunk_bytes(), self.index, &self.pending))
        .await
    }

    /// Adds the rows that are still waiting for a full chunk.
    pub async fn finish(self) -> Result<()> {
        self.sorter
            .submit_down_to(0, self.index, &self.pending)
            .await
    }
}

/// The sorted batches. The device downloads a bounded number ahead of the reader.
pub struct SortedStream(BoxStream<'static, Result<SortedBatch>>);

impl SortedStream {
    /// For a sort with a window: the same batches, and in their place the rows of any partition that is
    /// too large for the device. Without this, such a partition is an error.
    pub fn with_large_partitions(self) -> BoxStream<'static, Result<SortedBatch>> {
        self.0
    }
}

impl Stream for SortedStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let output = |batch: Result<_>| match batch? {
            SortedBatch::Output(batch) => Ok(batch),
            SortedBatch::OnlySorted(_) => Err(Error::Unsupported(
                "a partition of the window is larger than the device".into(),
            )),
        };
        self.0.poll_next_unpin(context).map(|next| next.map(output))
    }
}
