//! Input partitions that can be read part of the way, put back and handed on.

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

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// One input partition: the batches that were put back, then those not yet read.
pub struct Feed {
    pub partition: usize,
    pub held: VecDeque<RecordBatch>,
    /// `None` once it has ended, which frees the operators below.
    unread: Option<Batches>,
}

impl Feed {
    /// One for each partition, which is opened by the task that reads it.
    pub fn all_of(input: &Plan, context: &Arc<TaskContext>) -> Vec<Self> {
        let feed = |partition| {
            let (input, context) = (input.clone(), context.clone());
            Self::new(partition, async move { input.execute(partition, context) })
        };
        (0..input.output_partitioning().partition_count())
            .map(feed)
            .collect()
    }

    /// `opening` is first polled by the task that first reads the feed.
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

    /// The same feed, which ends in an error if `check` then gives one.
    pub fn ending_with(mut self, check: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        let end = check
            .map_ok(|()| futures::stream::empty())
            .try_flatten_stream();
        self.unread = self.unread.map(|unread| unread.chain(end).boxed());
        self
    }
}

impl Stream for Feed {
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

/// Runs `work` on a task for each feed, and collects the feeds again.
///
/// The first error, or dropping the future, cancels the other tasks.
///
/// Work that stops early must also stop while it waits for a batch. Below a repartition, that batch
/// may never come once another partition is no longer read.
pub async fn on_own_tasks<F>(feeds: Vec<Feed>, work: impl Fn(Feed) -> F) -> Result<Vec<Feed>>
where
    F: Future<Output = Result<Feed>> + Send + 'static,
{
    let spawn = |feed| SpawnedTask::spawn(work(feed)).join_unwind();
    let mut feeds: Vec<_> = FuturesUnordered::from_iter(feeds.into_iter().map(spawn))
        .map(|joined| joined.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?)
        .try_collect()
        .await?;
    feeds.sort_by_key(|feed| feed.partition);
    Ok(feeds)
}
