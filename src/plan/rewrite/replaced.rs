//! The chain of DataFusion's operators that a `GpuSortExec` replaces.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::stats::{Precision, Statistics};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    Distribution, ExecutionPlan, ExecutionPlanProperties, StatisticsArgs, StatisticsContext,
    replace_children_if_necessary,
};

use crate::plan::Plan;

/// The size taken for a value where statistics give only a number of rows.
const GUESSED_VALUE_BYTES: usize = 32;

/// One or more operators with one child each, from the bottom up.
#[derive(Clone, Debug)]
pub struct ReplacedOperators(Vec<Plan>);

impl ReplacedOperators {
    pub fn new(operator: &Plan) -> Self {
        Self(vec![operator.clone()])
    }

    /// Extends the chain upward, over the parent of its top.
    pub fn push(&mut self, parent: &Plan) {
        self.0.push(parent.clone());
    }

    /// Extends the chain downward, over its input. That must have one child.
    pub fn absorb_input(&mut self) {
        self.0.insert(0, self.input().clone());
    }

    pub fn operators(&self) -> &[Plan] {
        &self.0
    }

    pub fn top(&self) -> &Plan {
        &self.0[self.0.len() - 1]
    }

    pub fn input(&self) -> &Plan {
        self.0[0].children()[0]
    }

    pub fn input_partitions(&self) -> usize {
        self.input().output_partitioning().partition_count()
    }

    /// `None` if statistics give neither bytes nor rows.
    pub fn estimated_input_bytes(&self) -> Option<usize> {
        let statistics = statistics(self.input().as_ref())?;
        statistics.total_byte_size.get_value().copied().or_else(|| {
            let row_bytes = self.input().schema().fields().len() * GUESSED_VALUE_BYTES;
            statistics.num_rows.get_value()?.checked_mul(row_bytes)
        })
    }

    /// Whether rows cross from one partition to another.
    pub fn mixes_partitions(&self) -> bool {
        self.0.iter().any(is_exchange)
    }

    /// How many separate sorts the GPU does: one, or one for each partition.
    pub fn sort_count(&self) -> usize {
        match self.mixes_partitions() {
            true => 1,
            false => self.input_partitions(),
        }
    }

    /// How the operators need their input to be partitioned.
    pub fn input_distribution(&self) -> Distribution {
        self.0
            .iter()
            .take_while(|operator| !is_exchange(operator))
            .flat_map(|operator| operator.input_distribution_requirements().into_per_child())
            .find(|needed| !matches!(needed, Distribution::UnspecifiedDistribution))
            .unwrap_or(Distribution::UnspecifiedDistribution)
    }

    /// The same operators, reading `input`.
    pub fn over(&self, input: Plan) -> Result<Self> {
        self.rebuild(input, Ok)
    }

    /// The same operators, as if they had never run.
    pub fn reset(&self) -> Result<Self> {
        self.rebuild(self.input().clone(), |operator| operator.reset_state())
    }

    /// The same operators, each with this limit.
    pub fn with_fetch(&self, fetch: Option<usize>) -> Option<Self> {
        let limited = self.0.iter().map(|operator| operator.with_fetch(fetch));
        Self(limited.collect::<Option<_>>()?)
            .over(self.input().clone())
            .ok()
    }

    fn rebuild(&self, mut child: Plan, finish: fn(Plan) -> Result<Plan>) -> Result<Self> {
        let operators = self.0.iter().map(|operator| {
            let children = vec![child.clone()];
            child = finish(replace_children_if_necessary(operator.clone(), children)?)?;
            Ok(child.clone())
        });
        operators.collect::<Result<_>>().map(Self)
    }
}

/// Whether the operator repartitions, merges or coalesces its input.
pub fn is_exchange(operator: &Plan) -> bool {
    operator.is::<RepartitionExec>()
        || operator.is::<SortPreservingMergeExec>()
        || operator.is::<CoalescePartitionsExec>()
}

/// The operator that DataFusion plans for these expressions, over input that is sorted for them.
pub fn sorted_window(
    exprs: Vec<Arc<dyn WindowExpr>>,
    input: Plan,
    is_partitioned: bool,
) -> Result<Plan> {
    Ok(match exprs.iter().all(|expr| expr.uses_bounded_memory()) {
        true => Arc::new(BoundedWindowAggExec::try_new(
            exprs,
            input,
            InputOrderMode::Sorted,
            is_partitioned,
        )?),
        false => Arc::new(WindowAggExec::try_new(exprs, input, is_partitioned)?),
    })
}

/// The rows that `plan` gives, if statistics know them. A filter's estimate could be far too high.
pub fn exact_rows(plan: &dyn ExecutionPlan) -> Option<usize> {
    match statistics(plan)?.num_rows {
        Precision::Exact(rows) => Some(rows),
        _ => None,
    }
}

fn statistics(plan: &dyn ExecutionPlan) -> Option<Arc<Statistics>> {
    StatisticsContext::new()
        .compute(plan, &StatisticsArgs::new())
        .ok()
}
