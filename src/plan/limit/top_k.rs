//! DataFusion's TopK, over keys that it compares as the full sort does.
//!
//! TopK drops the rows that fail `key < last`, where `last` ends the rows that it holds. In SQL
//! -0 equals 0, and a null in a list has a fixed place, so that drops rows which belong.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements,
    PlanProperties, StatisticsArgs, replace_children_if_necessary,
};

use super::sort_key::SortKeyExpr;
use crate::plan::Plan;

/// A plan with the rows that `sort` should give.
pub fn exact(sort: &SortExec) -> Result<Plan> {
    let (input, original) = (sort.input(), Arc::new(sort.clone()));
    let keys = sort.expr().iter();
    let keys = keys.map(|key| SortKeyExpr::of(key, &input.schema()));
    let keys = LexOrdering::new(keys.collect::<Result<Vec<_>>>()?);
    let filter = sort.dynamic_expressions_produced().pop();
    let filter = filter.and_then(|filter| (filter as Arc<dyn Any + Send + Sync>).downcast().ok());
    let (Some(keys), Some(filter)) = (keys.filter(|keys| keys != sort.expr()), filter) else {
        return Ok(original);
    };
    if (input.properties().eq_properties).ordering_satisfy(sort.expr().clone())? {
        return Ok(original);
    }
    // With the same filter, the scans still prune by the leading keys that are unchanged.
    let running = SortExec::new(keys, input.clone())
        .with_preserve_partitioning(sort.preserve_partitioning())
        .with_fetch(sort.fetch())
        .with_dynamic_filter_expr(filter)?;
    Ok(Arc::new(ExactTopKExec { original, running }))
}

fn rebuilt(sort: &Plan) -> Result<Plan> {
    let sort = sort.downcast_ref();
    exact(sort.ok_or_else(|| internal_datafusion_err!("a sort was rebuilt as another node"))?)
}

/// Executes `running`, but looks like the `original` sort to other nodes and rules, which expect
/// its keys.
#[derive(Debug)]
struct ExactTopKExec {
    original: Plan,
    running: SortExec,
}

impl DisplayAs for ExactTopKExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.original.fmt_as(format, f)
    }
}

impl ExecutionPlan for ExactTopKExec {
    fn name(&self) -> &str {
        self.original.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.original.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.original.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        rebuilt(&replace_children_if_necessary(
            self.original.clone(),
            children,
        )?)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        rebuilt(&self.original.clone().reset_state()?)
    }

    fn fetch(&self) -> Option<usize> {
        self.original.fetch()
    }

    fn with_fetch(&self, fetch: Option<usize>) -> Option<Plan> {
        rebuilt(&self.original.with_fetch(fetch)?).ok()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(f)
    }

    fn dynamic_expressions_produced(&self) -> Vec<PhysicalExprRef> {
        self.original.dynamic_expressions_produced()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.original.input_distribution_requirements()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.original.benefits_from_input_partitioning()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.original.cardinality_effect()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.original.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.original.statistics_from_inputs(inputs, args)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.running.metrics()
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.running.execute(partition, context)
    }
}
