//! One sort, from its first input row until its first output row is ready.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryLimit;
use futures::{StreamExt, TryStreamExt, future};
use tokio::runtime::Handle;
use tokio::sync::SetOnce;

use super::dealer::Dealer;
use super::feed::{Batches, Feed, on_own_tasks};
use super::hold::place_by_first_rows;
use super::host::SessionHost;
use super::memory::Shares;
use super::prune::ScanFilter;
use super::replay::Replay;
use super::reread;
use super::task::Task;
use crate::Error;
use crate::engine::{Gpu, SortedStream, Sorter};
use crate::plan::Mode;
use crate::plan::job::Kind;
use crate::policy::{CpuReason, Placement, Thresholds, streaming, transfer_cost};

/// Where the output partitions of one sort get their batches.
#[derive(Clone)]
pub enum Outcome {
    Gpu(Dealer),
    Cpu(Replay),
}

impl Outcome {
    pub fn into_stream(
        self,
        task: &Task,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        match self {
            Self::Gpu(dealer) => Ok(dealer.hand(partition)),
            Self::Cpu(replay) => replay.execute(task, partition, context),
        }
    }
}

pub struct Run {
    task: Arc<Task>,
    context: Arc<TaskContext>,
    partition: usize,
    feeds: Vec<Feed>,
}

impl Run {
    /// A sort of the input that the output `partition` depends on. It reads nothing yet.
    pub fn new(task: &Arc<Task>, partition: usize, context: &Arc<TaskContext>) -> Self {
        let input = task.job.stock.input();
        let input_context = task.reservations.input_context(context);
        let feeds = if task.job.stock.mixes_partitions() {
            Feed::all_of(input, &input_context)
        } else {
            // This one may be dropped unread. The other partitions of a hash join below would then
            // wait for it for ever, unless it had been opened.
            let opened = input.execute(partition, input_context);
            vec![Feed::new(partition, future::ready(opened))]
        };
        Self {
            task: task.clone(),
            context: context.clone(),
            partition,
            feeds,
        }
    }

    pub async fn sort(mut self) -> Result<Outcome> {
        if let Placement::Cpu(reason) = self.placement().await? {
            return self.decline(reason);
        }
        let gpu = match Gpu::open(&self.task.options.device).await {
            Ok(gpu) => gpu,
            Err(error) => return self.after_error(error, None).await,
        };
        if let Some(reason) = self.costly_transfer(&gpu)? {
            return self.decline(reason);
        }
        let scan_filter = ScanFilter::of(&self.task.job).map(Arc::new);
        let memory = self.reservation();
        match self.sorter(&gpu, &memory, scan_filter.as_ref().map(Arc::downgrade)) {
            Ok(sorter) => self.sort_with(sorter, memory).await,
            Err(error) => self.after_error(error, None).await,
        }
    }

    async fn sort_with(mut self, sorter: Sorter, memory: Arc<Shares>) -> Result<Outcome> {
        let upload = Arc::new(Upload {
            task: self.task.clone(),
            sorter,
            rows: AtomicUsize::new(0),
            batch_rows: AtomicUsize::new(1),
            failed: SetOnce::new(),
        });
        self.feeds = tokio::select! {
            feeds = on_own_tasks(self.feeds, |feed| upload.clone().read(feed)) => feeds?,
            never = upload.give_way(&memory) => match never {},
        };
        let sorted = match upload.failed.get() {
            Some(error) => Err(error.clone()),
            None => upload.sorter.finish().await,
        };
        match sorted {
            Ok(sorted) => self.deliver(sorted, upload.rows.load(Ordering::Relaxed)),
            Err(error) => self.after_error(error, Some(&upload)).await,
        }
    }

    async fn placement(&mut self) -> Result<Placement> {
        let (job, options) = (&self.task.job, &self.task.options);
        if options.mode == Mode::Require {
            return Ok(Placement::Gpu);
        }
        if let Some(reason) = self.scarce_memory() {
            return Ok(Placement::Cpu(reason));
        }
        let thresholds = Thresholds {
            min_rows: options.min_rows,
            parallel_sorts: job.stock.sorts(),
            limit: job.fetch,
        };
        let (device, reservation) = (options.device.clone(), self.reservation());
        let feeds = std::mem::take(&mut self.feeds);
        let (feeds, placement) =
            place_by_first_rows(feeds, thresholds, device, reservation).await?;
        self.feeds = feeds;
        Ok(placement)
    }

    /// Judges the first batch of each input partition, in the columns that would be uploaded.
    fn costly_transfer(&self, gpu: &Gpu) -> Result<Option<CpuReason>> {
        if self.task.job.fetch.is_some() {
            return Ok(None);
        }
        // Under `require` nothing is held, so the sample is empty.
        let first = self.feeds.iter().filter_map(|feed| feed.held.front());
        let sample = first.map(|batch| self.task.layout.for_engine(batch));
        let sample: Vec<_> = sample.collect::<Result<_>>()?;
        let is_key = |column| self.task.spec.keys.iter().any(|key| key.column == column);
        Ok(transfer_cost::for_sample(
            sample.iter(),
            is_key,
            gpu.link_speed(),
        ))
    }

    /// Why a limited pool should not hold rows that DataFusion would stream, if it should not.
    fn scarce_memory(&self) -> Option<CpuReason> {
        let job = &self.task.job;
        let MemoryLimit::Finite(pool_bytes) = self.context.memory_pool().memory_limit() else {
            return None;
        };
        let merge = (job.kind == Kind::Merge)
            .then(|| streaming::for_merge(job.stock.estimated_input_bytes(), pool_bytes));
        let is_streamed = job.kind != Kind::Sort || job.fetch.is_some();
        (merge.flatten()).or((is_streamed && job.is_beside_join).then_some(CpuReason::BesideJoin))
    }

    fn sorter(
        &self,
        gpu: &Gpu,
        memory: &Arc<Shares>,
        scan_filter: Option<Weak<ScanFilter>>,
    ) -> crate::Result<Sorter> {
        let mut spec = self.task.spec.clone();
        let batch_size = self.task.job.batch_size;
        spec.batch_size = batch_size.unwrap_or(self.context.session_config().batch_size());
        spec.device_memory_limit = self.task.options.device_memory_limit;
        let host = SessionHost {
            memory: memory.clone(),
            context: self.context.clone(),
            metrics: self.task.metrics.spills.clone(),
            can_reread: reread::needs_no_copy(&self.task.job),
            scan_filter,
            runtime: Handle::current(),
        };
        let sorter = Sorter::new(gpu, spec, Arc::new(host))?;
        self.task.metrics.watch(&sorter);
        Ok(sorter)
    }

    fn reservation(&self) -> Arc<Shares> {
        self.task
            .reservations
            .add(&self.context, self.feeds.iter().map(|feed| feed.partition))
    }

    fn decline(self, reason: CpuReason) -> Result<Outcome> {
        self.task.metrics.note_fallback(reason);
        Replay::unchanged(&self.task, self.feeds).map(Outcome::Cpu)
    }

    fn deliver(self, sorted: SortedStream, rows: usize) -> Result<Outcome> {
        self.task.metrics.gpu_rows.add(rows);
        let complete = self.task.spec.window.is_none() || sorted.is_windowed();
        let sorted = sorted.err_into().boxed();
        if complete {
            return Ok(Outcome::Gpu(Dealer::new(sorted)));
        }
        self.task
            .metrics
            .note_fallback(CpuReason::WindowLargerThanDevice);
        Replay::sorted(&self.task, self.partition, sorted).map(Outcome::Cpu)
    }

    /// Goes on with DataFusion's operators, if the mode allows it and every row can still be had.
    async fn after_error(self, error: Error, upload: Option<&Upload>) -> Result<Outcome> {
        if self.task.options.mode == Mode::Require {
            return Err(DataFusionError::from(error).context("gpu_sort.mode is 'require'"));
        }
        let replay = match upload {
            None => Replay::unchanged(&self.task, self.feeds)?,
            Some(upload) => match upload.sorter.take_input().await {
                Some(taken_back) => {
                    let batch_rows = upload.batch_rows.load(Ordering::Relaxed);
                    Replay::shuffled(
                        &self.task,
                        self.feeds,
                        taken_back.err_into().boxed(),
                        batch_rows,
                    )?
                }
                None if reread::is_possible(&self.task.job) => {
                    drop(self.feeds);
                    Replay::unchanged(
                        &self.task,
                        reread::feeds(&self.task.job, &self.context).await?,
                    )?
                }
                None => {
                    let lost = "the memory pool had no room for a copy of the rows on the GPU";
                    return Err(DataFusionError::from(error).context(lost));
                }
            },
        };
        log::warn!("sorting on the CPU: {error}");
        self.task.metrics.note_fallback(CpuReason::from(&error));
        Ok(Outcome::Cpu(replay))
    }
}

struct Upload {
    task: Arc<Task>,
    sorter: Sorter,
    rows: AtomicUsize,
    /// The rows of the largest input batch.
    batch_rows: AtomicUsize,
    /// The engine's first error, which stops the reading of every partition.
    failed: SetOnce<Error>,
}

impl Upload {
    /// An error of the input ends the query. One of the engine only stops the upload.
    async fn read(self: Arc<Self>, mut feed: Feed) -> Result<Feed> {
        let mut input = self.sorter.input();
        {
            let mut batches = pin!(feed.by_ref().take_until(self.failed.wait()));
            while let Some(batch) = batches.try_next().await? {
                self.rows.fetch_add(batch.num_rows(), Ordering::Relaxed);
                self.batch_rows
                    .fetch_max(batch.num_rows(), Ordering::Relaxed);
                if let Err(error) = input.push(self.task.layout.for_engine(&batch)?).await {
                    self.failed.set(error).ok();
                }
            }
        }
        if !self.failed.initialized()
            && let Err(error) = input.finish().await
        {
            self.failed.set(error).ok();
        }
        Ok(feed)
    }

    /// Frees the sort's host memory if an operator below takes it, which may then send no rows for long.
    async fn give_way(&self, memory: &Shares) -> Infallible {
        memory.until_reclaimed().await;
        if let Err(error) = self.sorter.release_host_memory().await {
            self.failed.set(error).ok();
        }
        future::pending().await
    }
}
