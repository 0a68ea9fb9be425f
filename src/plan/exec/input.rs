//! Input partitions whose first batches can be read, put back and read again.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::stream::{BoxStream, FuturesUnordered};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt};

use crate::plan::Plan;

pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// One input partition: the batches that were put back, then those not yet read.
pub struct ReplayableInput {
    pub partition: usize,
    pub held: VecDeque<RecordBatch>,
    /// `None` once it has ended, which frees the operators below.
    unread: Option<BatchStream>,
}

impl ReplayableInput {
    /// One for each partition, which is opened by the task that reads it.
    pub fn all_of(plan: &Plan, context: &Arc<TaskContext>) -> Vec<Self> {
        let input = |partition| {
            let (plan, context) = (plan.clone(), context.clone());
            Self::new(partition, async move { plan.execute(partition, context) })
        };
        (0..plan.output_partitioning().partition_count())
            .map(input)
            .collect()
    }

    /// `opening` is first polled by the task that first reads this input.
    pub fn new(
        partition: usize,
        opening: impl Future<Output = Result<SendableRecordBatchStream>> + Send + 'static,
    ) -> Self {
        Self {
            partition,
            held: VecDeque::new(),
            unread: Some(opening.try_flatten_stream().boxed()),
        }
    }

    /// Runs `check` at the end of the input, and yields its error if it fails.
    pub fn ending_with(mut self, check: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        let end = check
            .map_ok(|()| futures::stream::empty())
            .try_flatten_stream();
        self.unread = self.unread.map(|unread| unread.chain(end).boxed());
        self
    }
}

impl Stream for ReplayableInput {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Self::Item>> {
        if let Some(batch) = self.held.pop_front() {
            return Poll::Ready(Some(Ok(batch)));
        }
        let next = match &mut self.unread {
            Some(stream) => stream.poll_next_unpin(cx),
            None => Poll::Ready(None),
        };
        if let Poll::Ready(None) = next {
            self.unread = None;
        }
        next
    }
}

/// Runs `work` on a task for each input, and returns the inputs in the order of their partitions.
/// The first error, or dropping the future, cancels the other tasks.
///
/// Work that stops early must also stop while it waits for a batch. Below a repartition, that batch
/// may never come once another partition is no longer read.
pub async fn on_own_tasks<F>(
    inputs: Vec<ReplayableInput>,
    work: impl Fn(ReplayableInput) -> F,
) -> Result<Vec<ReplayableInput>>
where
    F: Future<Output = Result<ReplayableInput>> + Send + 'static,
{
    let spawn = |input| SpawnedTask::spawn(work(input)).join_unwind();
    let mut inputs: Vec<_> = FuturesUnordered::from_iter(inputs.into_iter().map(spawn))
        .map(|joined| joined.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?)
        .try_collect()
        .await?;
    inputs.sort_by_key(|input| input.partition);
    Ok(inputs)
}
