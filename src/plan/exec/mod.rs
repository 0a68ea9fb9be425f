//! `GpuSortExec`. [`execution`] has the steps of one sort.

mod categories;
mod display;
mod equivalent;
mod execution;
mod first_rows;
mod host;
mod input;
mod memory;
mod metrics;
mod output;
mod prune;
mod replay;
mod reread;
mod shared_output;
mod shared_sort;
mod state;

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

#[cfg(feature = "proto")]
use super::proto;
use super::rewrite::{ReplacedOperators, SortRewrite};
use super::{CpuFallbackExec, GpuSortOptions, Plan, only_child};
use crate::engine::WindowRows;
use crate::policy::CpuReason;
use execution::SortExecution;
use shared_sort::SharedSort;
use state::OperatorState;

/// Sorts on the GPU, in place of a `SortExec` and of the operators around it that the GPU also
/// does.
///
/// If those operators merge or repartition, it sorts the whole input at once, and otherwise each
/// partition by itself. Where one sort has several output partitions, each sorted batch goes to the
/// next one that asks, so that the operators above keep their threads.
#[derive(Debug)]
pub struct GpuSortExec {
    state: Arc<OperatorState>,
    properties: Arc<PlanProperties>,
    shared_sort: SharedSort,
}

impl GpuSortExec {
    pub(super) fn try_new(rewrite: SortRewrite, options: GpuSortOptions) -> Result<Self> {
        Ok(Self {
            properties: properties(&rewrite.replaced),
            shared_sort: SharedSort::default(),
            state: Arc::new(OperatorState::try_new(rewrite, options)?),
        })
    }

    /// The same operator, whose batches from the GPU have at most this many rows, whatever the
    /// session's batch size. They still end at a few megabytes.
    pub fn with_batch_size(&self, rows: usize) -> Result<Self> {
        let rewrite = SortRewrite {
            batch_size: Some(rows),
            ..self.state.rewrite.clone()
        };
        Self::try_new(rewrite, self.state.options.clone())
    }

    /// The GPUs that have sorted for this operator so far.
    pub fn devices_used(&self) -> Vec<String> {
        self.state.metrics.devices()
    }

    /// The reasons for which it has handed rows to DataFusion's operators so far.
    pub fn cpu_reasons(&self) -> Vec<CpuReason> {
        let (mut reasons, mut plans) = (
            self.state.metrics.cpu_reasons(),
            self.state.metrics.inner_plans(),
        );
        while let Some(plan) = plans.pop() {
            reasons.extend(plan.downcast_ref().into_iter().flat_map(Self::cpu_reasons));
            reasons.extend(
                plan.downcast_ref()
                    .map(CpuFallbackExec::cpu_reason)
                    .cloned(),
            );
            plans.extend(plan.children().into_iter().cloned());
        }
        reasons.sort();
        reasons.dedup();
        reasons
    }

    /// [`Self::cpu_reasons`] as text.
    pub fn fallback_reasons(&self) -> Vec<String> {
        self.cpu_reasons().iter().map(ToString::to_string).collect()
    }

    /// DataFusion's operators for the same work.
    pub(super) fn datafusion_plan(&self) -> &Plan {
        self.replaced().top()
    }

    fn replaced(&self) -> &ReplacedOperators {
        &self.state.rewrite.replaced
    }

    fn with_replaced(&self, replaced: ReplacedOperators) -> Result<Plan> {
        let rewrite = SortRewrite {
            replaced,
            ..self.state.rewrite.clone()
        };
        Ok(Arc::new(Self::try_new(
            rewrite,
            self.state.options.clone(),
        )?))
    }
}

fn shares_output(replaced: &ReplacedOperators) -> bool {
    replaced.mixes_partitions() && replaced.top().output_partitioning().partition_count() > 1
}

/// Those of the replaced operators. A shared output is in order, but no longer partitioned by hash.
fn properties(replaced: &ReplacedOperators) -> Arc<PlanProperties> {
    let mut properties = replaced.top().properties().clone();
    if shares_output(replaced) {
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
        vec![self.replaced().input()]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        self.with_replaced(self.replaced().over(only_child(children)?)?)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        self.with_replaced(self.replaced().reset()?)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        for operator in self.replaced().operators() {
            if operator.apply_expressions(f)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    /// TopK's dynamic filter, which the GPU's threshold or a replay updates.
    fn dynamic_expressions_produced(&self) -> Vec<PhysicalExprRef> {
        let operators = self.replaced().operators().iter();
        operators
            .flat_map(|operator| operator.dynamic_expressions_produced())
            .collect()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![self.replaced().input_distribution()])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.replaced().operators()[0].required_input_ordering()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn fetch(&self) -> Option<usize> {
        self.state.rewrite.fetch
    }

    fn with_fetch(&self, fetch: Option<usize>) -> Option<Plan> {
        let rewrite = self.state.rewrite.with_fetch(fetch)?;
        Some(Arc::new(
            Self::try_new(rewrite, self.state.options.clone()).ok()?,
        ))
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        let rewrite = &self.state.rewrite;
        match (
            rewrite.fetch,
            rewrite.calls.as_ref().map(|calls| calls.rows),
        ) {
            (None, None | Some(WindowRows::All)) => CardinalityEffect::Equal,
            _ => CardinalityEffect::LowerEqual,
        }
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let statistics = StatisticsContext::new().compute(self.replaced().top().as_ref(), args)?;
        let rows = self.state.rewrite.calls.as_ref().map(|calls| calls.rows);
        let filters = matches!(rows, Some(WindowRows::TopRanks { .. }));
        Ok(
            match filters || (shares_output(self.replaced()) && args.partition().is_some()) {
                true => Arc::new(Arc::unwrap_or_clone(statistics).to_inexact()),
                false => statistics,
            },
        )
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.state.metrics.snapshot())
    }

    #[cfg(feature = "proto")]
    fn try_to_proto(&self, encoder: &proto::Encoder) -> Result<Option<proto::Node>> {
        encoder.encode_child(self.datafusion_plan()).map(Some)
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
        let start = || {
            SortExecution::new(&self.state, partition, &context)
                .sort()
                .boxed()
        };
        let open = |pending: shared_sort::PendingSort| {
            let (state, context) = (self.state.clone(), context.clone());
            let batches =
                pending.map(move |output| output?.into_stream(&state, partition, context));
            batches.try_flatten_stream().boxed()
        };
        let batches = match shares_output(self.replaced()) {
            true => self
                .shared_sort
                .stream_for(partition, partitions, start, open)?,
            false => open(start()),
        };
        let batches = self.state.metrics.observe(partition, batches);
        let stream = RecordBatchStreamAdapter::new(self.schema(), batches);
        Ok(make_cooperative(Box::pin(stream)))
    }
}
