//! One sort, from its first input row until its first output row is ready.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use datafusion::common::utils::get_available_parallelism;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::{StreamExt, TryStreamExt, future};
use tokio::runtime::Handle;
use tokio::sync::SetOnce;

use super::first_rows::place_by_first_rows;
use super::host::{SessionHost, is_unlimited};
use super::input::{BatchStream, ReplayableInput, on_own_tasks};
use super::memory::SortReservation;
use super::output::{OutputBatch, output_stream};
use super::prune::{ScanFilter, are_clustered};
use super::replay::Replay;
use super::reread;
use super::shared_output::SharedOutput;
use super::state::OperatorState;
use crate::Error;
use crate::engine::{Gpu, SortedStream, Sorter};
use crate::plan::Mode;
use crate::plan::rewrite::{RewriteKind, exact_rows};
use crate::policy::{CpuReason, Placement, Placer, Thresholds, cost, streaming};

/// Where the output partitions of one sort get their batches.
#[derive(Clone)]
pub enum SortOutput {
    Gpu(SharedOutput<Result<OutputBatch>>),
    Cpu(Replay),
}

impl SortOutput {
    pub fn into_stream(
        self,
        state: &Arc<OperatorState>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<BatchStream> {
        match self {
            Self::Gpu(output) => {
                let state = state.clone();
                Ok(output
                    .stream_for(partition)
                    .map(move |batch| batch?.finish(&state))
                    .boxed())
            }
            Self::Cpu(replay) => replay.execute(state, partition, context),
        }
    }
}

/// One sort of one partition, or of all of them. [`Self::sort`] takes it through these states:
///
/// ```text
/// buffering --> opening the GPU --> uploading --> sorting --> SortOutput::Gpu
///     |               |                 |            |
/// too few rows   no GPU, or slow        +-- a fault -+
///     |            transfers                   |
///     +---------------+------------------------+------------> SortOutput::Cpu
/// ```
///
/// Until the upload starts, the inputs still have every batch, and a replay reads them unchanged.
/// After a fault the engine gives its rows back. If it has no copy of them, the input is read again
/// where that is possible, and otherwise the query fails.
pub struct SortExecution {
    state: Arc<OperatorState>,
    context: Arc<TaskContext>,
    inputs: Vec<ReplayableInput>,
}

impl SortExecution {
    /// A sort of the input that the output `partition` depends on. It reads nothing yet.
    pub fn new(state: &Arc<OperatorState>, partition: usize, context: &Arc<TaskContext>) -> Self {
        let plan = state.rewrite.replaced.input();
        let input_context = state.reservations.input_context(context);
        let inputs = if state.rewrite.replaced.mixes_partitions() {
            ReplayableInput::all_of(plan, &input_context)
        } else {
            // Opened now, since this sort may be dropped unread. The other partitions of a hash
            // join below would wait for ever for one that was never opened.
            let opened = plan.execute(partition, input_context);
            vec![ReplayableInput::new(partition, future::ready(opened))]
        };
        Self {
            state: state.clone(),
            context: context.clone(),
            inputs,
        }
    }

    pub async fn sort(mut self) -> Result<SortOutput> {
        if let Placement::Cpu(reason) = self.placement().await? {
            return self.replay_on_cpu(reason);
        }
        let gpu = match Gpu::open(&self.state.options.device).await {
            Ok(gpu) => gpu,
            Err(error) => return self.after_error(error, None).await,
        };
        if let Some(reason) = self.costly_transfer(&gpu)? {
            return self.replay_on_cpu(reason);
        }
        let scan_filter = ScanFilter::of(&self.state.rewrite).map(Arc::new);
        let memory = self.reservation();
        match self.sorter(&gpu, &memory, scan_filter.as_ref().map(Arc::downgrade)) {
            Ok(sorter) => self.sort_with(sorter, memory).await,
            Err(error) => self.after_error(error, None).await,
        }
    }

    async fn sort_with(
        mut self,
        sorter: Sorter,
        memory: Arc<SortReservation>,
    ) -> Result<SortOutput> {
        let upload = Arc::new(GpuUpload {
            state: self.state.clone(),
            sorter,
            rows: AtomicUsize::new(0),
            batch_rows: AtomicUsize::new(1),
            failed: SetOnce::new(),
        });
        self.inputs = tokio::select! {
            inputs = on_own_tasks(self.inputs, |input| upload.clone().read(input)) => inputs?,
            never = upload.release_memory_when_reclaimed(&memory) => match never {},
        };
        let sorted = match upload.failed.get() {
            Some(error) => Err(error.clone()),
            None => upload.sorter.finish().await,
        };
        match sorted {
            Ok(sorted) => self.output_from(sorted, upload.rows.load(Ordering::Relaxed)),
            Err(error) => self.after_error(error, Some(&upload)).await,
        }
    }

    async fn placement(&mut self) -> Result<Placement> {
        let (rewrite, options) = (&self.state.rewrite, &self.state.options);
        if options.mode == Mode::Require {
            return Ok(Placement::Gpu);
        }
        if let Some(reason) = self.scarce_memory() {
            return Ok(Placement::Cpu(reason));
        }
        let thresholds = Thresholds {
            min_rows: options.min_rows,
            work: rewrite.work(),
            parallel_sorts: rewrite.replaced.sort_count(),
            limit: rewrite.fetch,
            cores: self.cores(),
        };
        let placer = Placer::new(thresholds, options.device.clone(), || {
            (rewrite.replaced.sort_count() == 1)
                .then(|| exact_rows(rewrite.replaced.input().as_ref()))?
        });
        let reservation = self.reservation();
        let inputs = std::mem::take(&mut self.inputs);
        let (inputs, placement) = place_by_first_rows(inputs, placer, reservation).await?;
        self.inputs = inputs;
        Ok(match placement {
            Placement::Gpu if self.has_clustered_scan()? => {
                Placement::Cpu(CpuReason::ClusteredScan)
            }
            placement => placement,
        })
    }

    /// Whether the first batches show that TopK would skip most of a Parquet scan, and soon.
    fn has_clustered_scan(&self) -> Result<bool> {
        let rewrite = &self.state.rewrite;
        let prunes = streaming::is_modest_limit(rewrite.fetch) && reread::needs_no_copy(rewrite);
        let Some(column) = ScanFilter::key_column(rewrite).filter(|_| prunes) else {
            return Ok(false);
        };
        let held = self.inputs.iter().flat_map(|input| &input.held);
        are_clustered(held.map(|batch| batch.column(column)))
    }

    /// Judges the first batch of each input partition, in the columns that would be uploaded.
    fn costly_transfer(&self, gpu: &Gpu) -> Result<Option<CpuReason>> {
        if self.state.rewrite.fetch.is_some() {
            return Ok(None);
        }
        // Under `require` nothing is held, so the sample is empty.
        let first = self.inputs.iter().filter_map(|input| input.held.front());
        let sample = first.map(|batch| self.state.engine_columns.for_engine(batch));
        let sample: Vec<_> = sample.collect::<Result<_>>()?;
        let is_key = |column| self.state.spec.keys.iter().any(|key| key.column == column);
        let machine = cost::Machine {
            cores: self.cores(),
            transfer_speed: gpu.link_speed(),
            has_memory_limit: !is_unlimited(&self.context),
        };
        Ok(cost::for_transfers(sample.iter(), is_key, machine))
    }

    /// Those that DataFusion's operators would sort on.
    fn cores(&self) -> usize {
        let input = self.state.rewrite.replaced.input();
        let partitions = self.context.session_config().target_partitions();
        (partitions.max(input.output_partitioning().partition_count()))
            .min(get_available_parallelism())
    }

    /// A reason not to hold, in a limited memory pool, rows that DataFusion would stream.
    fn scarce_memory(&self) -> Option<CpuReason> {
        let rewrite = &self.state.rewrite;
        let MemoryLimit::Finite(pool_bytes) = self.context.memory_pool().memory_limit() else {
            return None;
        };
        let merge = (rewrite.kind == RewriteKind::Merge)
            .then(|| streaming::for_merge(rewrite.replaced.estimated_input_bytes(), pool_bytes));
        let is_streamed = rewrite.kind != RewriteKind::Sort || rewrite.fetch.is_some();
        (merge.flatten())
            .or((is_streamed && rewrite.is_beside_join).then_some(CpuReason::BesideJoin))
    }

    fn sorter(
        &self,
        gpu: &Gpu,
        memory: &Arc<SortReservation>,
        scan_filter: Option<Weak<ScanFilter>>,
    ) -> crate::Result<Sorter> {
        let mut spec = self.state.spec.clone();
        let batch_size = self.state.rewrite.batch_size;
        spec.batch_size = batch_size.unwrap_or(self.context.session_config().batch_size());
        spec.device_memory_limit = self.state.options.device_memory_limit;
        let host = SessionHost {
            memory: memory.clone(),
            context: self.context.clone(),
            metrics: self.state.metrics.spills.clone(),
            can_reread: reread::needs_no_copy(&self.state.rewrite),
            scan_filter,
            runtime: Handle::current(),
        };
        let sorter = Sorter::new(gpu, spec, Arc::new(host))?;
        self.state.metrics.add_sorter(&sorter);
        Ok(sorter)
    }

    fn reservation(&self) -> Arc<SortReservation> {
        self.state.reservations.add(
            &self.context,
            self.inputs.iter().map(|input| input.partition),
        )
    }

    fn replay_on_cpu(self, reason: CpuReason) -> Result<SortOutput> {
        self.state.metrics.note_fallback(reason);
        Replay::unchanged(&self.state, self.inputs).map(SortOutput::Cpu)
    }

    fn output_from(self, sorted: SortedStream, rows: usize) -> Result<SortOutput> {
        self.state.metrics.gpu_rows.add(rows);
        let output = output_stream(self.state, self.context, sorted, rows)?;
        Ok(SortOutput::Gpu(SharedOutput::new(output)))
    }

    /// Falls back to DataFusion's operators, if the mode allows it and no row has been lost.
    async fn after_error(self, error: Error, upload: Option<&GpuUpload>) -> Result<SortOutput> {
        if self.state.options.mode == Mode::Require {
            return Err(DataFusionError::from(error).context("gpu_sort.mode is 'require'"));
        }
        let replay = match upload {
            None => Replay::unchanged(&self.state, self.inputs)?,
            Some(upload) => match upload.sorter.take_input().await {
                Some(taken_back) => {
                    let batch_rows = upload.batch_rows.load(Ordering::Relaxed);
                    Replay::shuffled(
                        &self.state,
                        self.inputs,
                        taken_back.err_into().boxed(),
                        batch_rows,
                    )?
                }
                None if reread::is_possible(&self.state.rewrite) => {
                    drop(self.inputs);
                    Replay::unchanged(
                        &self.state,
                        reread::inputs(&self.state.rewrite, &self.context).await?,
                    )?
                }
                None => {
                    let lost = "the memory pool had no room for a copy of the rows on the GPU";
                    return Err(DataFusionError::from(error).context(lost));
                }
            },
        };
        log::warn!("sorting on the CPU: {error}");
        self.state.metrics.note_fallback(CpuReason::from(&error));
        Ok(SortOutput::Cpu(replay))
    }
}

/// What the tasks that push the input partitions to the engine share.
struct GpuUpload {
    state: Arc<OperatorState>,
    sorter: Sorter,
    rows: AtomicUsize,
    /// The rows of the largest input batch.
    batch_rows: AtomicUsize,
    /// The engine's first error, which stops the reading of every partition.
    failed: SetOnce<Error>,
}

impl GpuUpload {
    /// An error of the input ends the query. One of the engine only stops the upload.
    async fn read(self: Arc<Self>, mut input: ReplayableInput) -> Result<ReplayableInput> {
        let mut to_engine = self.sorter.input();
        {
            let mut batches = pin!(input.by_ref().take_until(self.failed.wait()));
            while let Some(batch) = batches.try_next().await? {
                self.rows.fetch_add(batch.num_rows(), Ordering::Relaxed);
                self.batch_rows
                    .fetch_max(batch.num_rows(), Ordering::Relaxed);
                if let Err(error) = to_engine
                    .push(self.state.engine_columns.for_engine(&batch)?)
                    .await
                {
                    self.failed.set(error).ok();
                }
            }
        }
        if !self.failed.initialized()
            && let Err(error) = to_engine.finish().await
        {
            self.failed.set(error).ok();
        }
        Ok(input)
    }

    /// Frees the sort's host memory as soon as an operator below reclaims it. That operator may
    /// send no batch for a long time, so this cannot wait for the next push.
    async fn release_memory_when_reclaimed(&self, memory: &SortReservation) -> Infallible {
        memory.until_reclaimed().await;
        if let Err(error) = self.sorter.release_host_memory().await {
            self.failed.set(error).ok();
        }
        future::pending().await
    }
}
