//! Starts one sort for all output partitions, which DataFusion executes one by one.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, ready};

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;

use super::execution::SortOutput;
use super::input::BatchStream;
use super::shared_output::SharedOutput;

pub type PendingSort = BoxFuture<'static, Result<SortOutput>>;

/// The result, over and over. A `Shared` future would lose a wake-up if its poller were dropped.
type SharedPendingSort = SharedOutput<Result<SortOutput, Arc<DataFusionError>>>;

/// The one sort that all output partitions read.
///
/// The first partition to be executed starts the sort, and each partition then claims its stream
/// once. A second claim by a partition means that the plan is running again:
///
/// - If no partition or every partition has ended, a new sort starts. Streams of the old one fail.
/// - If only some have ended, the claim fails.
///
/// Both errors prevent partitions from reading different sorts, which would return rows twice.
#[derive(Default)]
pub struct SharedSort(Mutex<Option<Execution>>);

struct Execution {
    /// A handle to the sort for each partition that has not been executed yet.
    unclaimed: HashMap<usize, SharedPendingSort>,
    progress: Arc<PartitionProgress>,
}

#[derive(Default)]
struct PartitionProgress {
    ended_partitions: AtomicUsize,
    is_superseded: AtomicBool,
}

impl SharedSort {
    /// The batches of `partition`. `start` begins a sort, and `open` makes a stream of its result.
    pub fn stream_for(
        &self,
        partition: usize,
        partitions: usize,
        start: impl FnOnce() -> PendingSort,
        open: impl FnOnce(PendingSort) -> BatchStream,
    ) -> Result<BatchStream> {
        let mut current = self.0.lock();
        if let Some(Execution {
            unclaimed,
            progress,
        }) = &*current
            && !unclaimed.contains_key(&partition)
        {
            if (1..partitions).contains(&progress.ended_partitions.load(Relaxed)) {
                return Err(partly_repeated());
            }
            progress.is_superseded.store(true, Relaxed);
            *current = None;
        }
        let execution = current.get_or_insert_with(|| {
            let sort = start().map_err(Arc::new).into_stream();
            let sort = SharedOutput::new(sort.flat_map(stream::repeat).boxed());
            Execution {
                unclaimed: (0..partitions).map(|each| (each, sort.clone())).collect(),
                progress: Arc::default(),
            }
        });
        let sort = execution
            .unclaimed
            .remove(&partition)
            .ok_or_else(partly_repeated)?;
        let sorted = async move { sort.stream_for(partition).fuse().select_next_some().await };
        let batches = open(sorted.map_err(DataFusionError::Shared).boxed());
        Ok(execution.progress.clone().track(batches))
    }
}

impl PartitionProgress {
    fn track(self: Arc<Self>, mut batches: BatchStream) -> BatchStream {
        let tracked = stream::poll_fn(move |cx| {
            if self.is_superseded.load(Relaxed) {
                return Poll::Ready(Some(Err(partly_repeated())));
            }
            let next = ready!(batches.poll_next_unpin(cx));
            self.ended_partitions
                .fetch_add(next.is_none().into(), Relaxed);
            Poll::Ready(next)
        });
        tracked.fuse().boxed()
    }
}

fn partly_repeated() -> DataFusionError {
    exec_datafusion_err!(
        "the partitions of this GpuSortExec share one sort, and only some were executed again: \
         call reset_plan_states, and execute each once"
    )
}

impl fmt::Debug for SharedSort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let current = self.0.lock();
        let partitions = current
            .iter()
            .flat_map(|execution| execution.unclaimed.keys());
        f.debug_set().entries(partitions).finish()
    }
}
