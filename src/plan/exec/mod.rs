//! The operator that runs a job on the GPU.

mod categories;
mod dealer;
mod display;
mod equivalent;
mod feed;
mod hold;
mod host;
mod memory;
mod metrics;
mod prune;
mod replay;
mod reread;
mod run;
mod task;
mod tickets;

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, assert_or_internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExprRef};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{CardinalityEffect, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements, Partitioning,
    PlanProperties, Statistics, StatisticsArgs, StatisticsContext,
};
use futures::{FutureExt, StreamExt, TryFutureExt};

use super::job::{Job, Stock};
#[cfg(feature = "proto")]
use super::proto;
use super::{GpuSortOptions, Plan, only_child};
use crate::policy::CpuReason;
use run::Run;
use task::Task;
use tickets::Tickets;

/// Sorts on the GPU, in place of a `SortExec` and of the operators around it that the GPU also does.
///
/// Where those mix partitions, it sorts the whole input at once. If they have several output
/// partitions it then deals the sorted batches out to them, so that the operators above keep
/// their threads. Otherwise it sorts each partition by itself.
#[derive(Debug)]
pub struct GpuSortExec {
    task: Arc<Task>,
    properties: Arc<PlanProperties>,
    tickets: Tickets,
}

impl GpuSortExec {
    pub(super) fn try_new(job: Job, options: GpuSortOptions) -> Result<Self> {
        Ok(Self {
            properties: properties(&job.stock),
            tickets: Tickets::default(),
            task: Arc::new(Task::try_new(job, options)?),
        })
    }

    /// The same operator, whose batches from the GPU have at most this many rows, whatever the
    /// session's batch size. They still end at a few megabytes.
    pub fn with_batch_size(&self, rows: usize) -> Result<Self> {
        let job = Job {
            batch_size: Some(rows),
            ..self.task.job.clone()
        };
        Self::try_new(job, self.task.options.clone())
    }

    /// The cards that have sorted for this operator so far.
    pub fn devices_used(&self) -> Vec<String> {
        self.task.metrics.devices()
    }

    /// The reasons for which it has handed rows to DataFusion's operators so far.
    pub fn cpu_reasons(&self) -> Vec<CpuReason> {
        self.task.metrics.cpu_reasons()
    }

    /// The same in words.
    pub fn fallback_reasons(&self) -> Vec<String> {
        self.cpu_reasons().iter().map(ToString::to_string).collect()
    }

    /// DataFusion's operators for the same work.
    pub(super) fn replaced(&self) -> &Plan {
        self.stock().top()
    }

    fn stock(&self) -> &Stock {
        &self.task.job.stock
    }

    fn with_stock(&self, stock: Stock) -> Result<Plan> {
        let job = Job {
            stock,
            ..self.task.job.clone()
        };
        Ok(Arc::new(Self::try_new(job, self.task.options.clone())?))
    }
}

fn deals_batches(stock: &Stock) -> bool {
    stock.mixes_partitions() && stock.top().output_partitioning().partition_count() > 1
}

/// Those of the replaced operators. Dealt batches are in order, but no longer placed by hash.
fn properties(stock: &Stock) -> Arc<PlanProperties> {
    let mut properties = stock.top().properties().clone();
    if deals_batches(stock) {
        let count = properties.partitioning.partition_count();
        Arc::make_mut(&mut properties).partitioning = Partitioning::UnknownPartitioning(count);
    }
    if properties.emission_type != EmissionType::Final {
        Arc::make_mut(&mut properties).emission_type = EmissionType::Final;
    }
    properties
}

impl ExecutionPlan for GpuSortExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![self.stock().input()]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        self.with_stock(self.stock().over(only_child(children)?)?)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        self.with_stock(self.stock().reset()?)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        for operator in self.stock().operators() {
            if operator.apply_expressions(f)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    /// TopK's filter, which the GPU's threshold or a replay narrows.
    fn dynamic_expressions_produced(&self) -> Vec<PhysicalExprRef> {
        let operators = self.stock().operators().iter();
        operators
            .flat_map(|operator| operator.dynamic_expressions_produced())
            .collect()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![self.stock().input_distribution()])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.stock().operators()[0].required_input_ordering()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn fetch(&self) -> Option<usize> {
        self.task.job.fetch
    }

    fn with_fetch(&self, fetch: Option<usize>) -> Option<Plan> {
        let job = self.task.job.with_fetch(fetch)?;
        Some(Arc::new(
            Self::try_new(job, self.task.options.clone()).ok()?,
        ))
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        let job = &self.task.job;
        match (job.fetch, job.window.as_ref().and_then(|w| w.keep)) {
            (None, None) => CardinalityEffect::Equal,
            _ => CardinalityEffect::LowerEqual,
        }
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let stock = StatisticsContext::new().compute(self.stock().top().as_ref(), args)?;
        let filters = self
            .task
            .job
            .window
            .as_ref()
            .is_some_and(|w| w.keep.is_some());
        Ok(
            match filters || (deals_batches(self.stock()) && args.partition().is_some()) {
                true => Arc::new(Arc::unwrap_or_clone(stock).to_inexact()),
                false => stock,
            },
        )
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.task.metrics.snapshot())
    }

    #[cfg(feature = "proto")]
    fn try_to_proto(&self, encoder: &proto::Encoder) -> Result<Option<proto::Node>> {
        encoder.encode_child(self.replaced()).map(Some)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let partitions = self.properties.partitioning.partition_count();
        assert_or_internal_err!(
            partition < partitions,
            "GpuSortExec has no partition {partition}"
        );
        let start = || Run::new(&self.task, partition, &context).sort().boxed();
        let open = |sorting: tickets::Sorting| {
            let (task, context) = (self.task.clone(), context.clone());
            let batches =
                sorting.map(move |outcome| outcome?.into_stream(&task, partition, context));
            batches.try_flatten_stream().boxed()
        };
        let batches = match deals_batches(self.stock()) {
            true => self.tickets.take(partition, partitions, start, open)?,
            false => open(start()),
        };
        let batches = self.task.metrics.observe(partition, batches);
        let stream = RecordBatchStreamAdapter::new(self.schema(), batches);
        Ok(make_cooperative(Box::pin(stream)))
    }
}
