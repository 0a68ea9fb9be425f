//! Finds plain sorts, with the merge and the choice of columns above them.

use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::partial_sort::PartialSortExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::merge;
use crate::plan::Plan;
use crate::plan::rewrite::{ReplacedOperators, RewriteKind, SortRewrite, column_index};

pub fn find(plan: &Plan) -> Option<SortRewrite> {
    find_whole_rows(plan).or_else(|| {
        // Columns that are dropped above the sort, often its keys, need not be downloaded.
        let rewrite = through_projections(plan)?;
        (rewrite.outputs.len() < rewrite.replaced.input().schema().fields().len())
            .then_some(rewrite)
    })
}

/// A sort, or a merge of sorts.
pub fn find_whole_rows(plan: &Plan) -> Option<SortRewrite> {
    match plan.downcast_ref::<SortPreservingMergeExec>() {
        Some(merge) => merge::absorb(each_partition(merge.input())?, plan),
        None => each_partition(plan),
    }
}

/// A sort by itself.
pub fn each_partition(plan: &Plan) -> Option<SortRewrite> {
    let ordering = keys_of(plan)?;
    // DataFusion passes on input that is already in order.
    let properties = plan.children()[0].equivalence_properties();
    if properties.ordering_satisfy(ordering.clone()).ok()? {
        return None;
    }
    let mut rewrite = SortRewrite::new(
        ReplacedOperators::new(plan),
        RewriteKind::Sort,
        ordering.clone(),
    );
    rewrite.fetch = plan.fetch();
    Some(rewrite)
}

/// `None` unless `plan` is one of DataFusion's sorts.
pub fn keys_of(plan: &Plan) -> Option<&LexOrdering> {
    let full = plan.downcast_ref().map(SortExec::expr);
    full.or_else(|| plan.downcast_ref().map(PartialSortExec::expr))
}

/// A sort under any number of projections that only choose columns.
fn through_projections(plan: &Plan) -> Option<SortRewrite> {
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else {
        return find_whole_rows(plan);
    };
    let chosen = projection.expr().iter().map(|e| column_index(&e.expr));
    let chosen: Vec<_> = chosen.collect::<Option<_>>()?;
    let mut rewrite = through_projections(projection.input())?;
    rewrite.outputs = chosen
        .iter()
        .map(|&at| rewrite.outputs[at].clone())
        .collect();
    rewrite.replaced.push(plan);
    Some(rewrite)
}
