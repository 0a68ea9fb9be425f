//! Compares the orderings that DataFusion knows two plans to have.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use crate::plan::Plan;

/// Whether `plan` is a merge whose output is known to be sorted by more than its keys.
///
/// A merge by `g` of partitions that are sorted by `g, k` is also sorted by `g, k` if each `g` is
/// in one partition, as after a window. DataFusion gives a merge every ordering of its input, and a
/// new sort by `g` would lose the others.
pub fn has_further_orders(plan: &Plan) -> bool {
    as_merge(plan).is_some_and(|merge| {
        let unordered = Arc::new(CoalescePartitionsExec::new(merge.input().clone()));
        let sorted: Plan = Arc::new(SortExec::new(merge.expr().clone(), unordered));
        !has_every_order_of(plan, &sorted)
    })
}

/// Whether `new` is sorted in each way that an ancestor may expect of `old`.
pub fn has_every_order_of(old: &Plan, new: &Plan) -> bool {
    let mut orderings = old.equivalence_properties().oeq_class().iter();
    orderings.all(|ordering| {
        let satisfied = new
            .equivalence_properties()
            .ordering_satisfy(ordering.clone());
        satisfied.unwrap_or(false)
    })
}

/// `None` unless `plan` merges several partitions.
pub fn as_merge(plan: &Plan) -> Option<&SortPreservingMergeExec> {
    let merge = plan.downcast_ref::<SortPreservingMergeExec>()?;
    (merge.input().output_partitioning().partition_count() > 1).then_some(merge)
}
