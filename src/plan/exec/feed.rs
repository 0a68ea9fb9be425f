//! Input partitions that can be read part of the way, put back and handed on.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use datafusion::common::runtime::JoinSet;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryFutureExt};
use tokio::sync::Notify;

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
pub async fn on_own_tasks<F>(feeds: Vec<Feed>, work: impl Fn(Feed) -> F) -> Result<Vec<Feed>>
where
    F: Future<Output = Result<Feed>> + Send + 'static,
{
    let mut tasks = JoinSet::new();
    for feed in feeds {
        tasks.spawn(work(feed));
    }
    let mut feeds = vec![];
    while let Some(joined) = tasks.join_next().await {
        feeds.push(joined.map_err(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(error) => exec_datafusion_err!("GpuSortExec lost an input task: {error}"),
        })??);
    }
    feeds.sort_by_key(|feed| feed.partition);
    Ok(feeds)
}

/// Lets one task stop the others, with a cause.
///
/// It also stops a task that is waiting for input: below a repartition, that input may never
/// come while another partition is not being read.
pub struct Stop<T> {
    cause: OnceLock<T>,
    raised: Notify,
}

impl<T> Stop<T> {
    pub fn new() -> Self {
        Self {
            cause: OnceLock::new(),
            raised: Notify::new(),
        }
    }

    /// The first cause stands.
    pub fn raise(&self, cause: T) {
        self.cause.get_or_init(|| cause);
        self.raised.notify_waiters();
    }

    pub fn cause(&self) -> Option<&T> {
        self.cause.get()
    }

    pub async fn wait(&self) {
        let raised = self.raised.notified();
        if self.cause().is_none() {
            raised.await;
        }
    }
}
