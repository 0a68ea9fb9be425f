//! Brings a merge and its sort together, so that one sort on the GPU can replace both.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};

use super::ancestors::Ancestors;
use super::find::find_rewrite;
use super::orderings::{as_merge, has_every_order_of};
use super::verdict::Verdict;
use super::window;
use crate::plan::rewrite::RewriteKind;
use crate::plan::{GpuSortOptions, Plan};

/// A plan that is equivalent to the merge `plan`, with the merge right above its sort and on the
/// same keys. `None` unless the GPU would then replace both.
pub fn bring_to_sort(plan: &Plan, options: &GpuSortOptions) -> Option<Plan> {
    let merge = as_merge(plan)?;
    let joined = |merge: &Plan| {
        let above = Ancestors::default();
        find_rewrite(merge, &above, options)
            .and_then(Result::ok)
            .is_some_and(|rewrite| {
                rewrite.kind == RewriteKind::Sort
                    && Verdict::on(&rewrite, &above, options) == Verdict::Gpu
            })
    };
    if joined(plan) {
        return None;
    }
    let equivalent = |rearranged: &Plan| {
        let properties = rearranged.equivalence_properties();
        let in_order = properties.ordering_satisfy(merge.expr().clone());
        in_order.unwrap_or(false) && has_every_order_of(plan, rearranged)
    };
    let lowered = lower_merge(merge, joined).filter(equivalent);
    lowered.or_else(|| raise_sorts(merge).filter(|raised| joined(raised) && equivalent(raised)))
}

/// Moves the merge down to its sort, or to the window on that sort, and gives it the sort's keys.
fn lower_merge(merge: &SortPreservingMergeExec, joined: impl Fn(&Plan) -> bool) -> Option<Plan> {
    let mut between = vec![];
    let mut source = merge.input();
    while may_follow(merge, source) {
        between.push(source);
        source = source.children()[0];
    }
    let sort = window::expressions(source).map_or(source, |_| source.children()[0]);
    let keys = sort.downcast_ref::<SortExec>()?.expr();
    if between.is_empty() && keys == merge.expr() {
        return None;
    }
    let lowered = SortPreservingMergeExec::new(keys.clone(), source.clone());
    let lowered = Some(Arc::new(lowered.with_fetch(merge.fetch())) as Plan).filter(joined)?;
    between
        .into_iter()
        .rev()
        .try_fold(lowered, |child, parent| {
            replace_children_if_necessary(parent.clone(), vec![child]).ok()
        })
}

/// Replaces the sorts below unions and projections with one sort right below the merge.
fn raise_sorts(merge: &SortPreservingMergeExec) -> Option<Plan> {
    let input = merge.input();
    if merge.fetch().is_some()
        || input
            .downcast_ref::<SortExec>()
            .is_some_and(|sort| sort.expr() == merge.expr())
    {
        return None;
    }
    let sort = SortExec::new(merge.expr().clone(), without_sorts(input)?);
    let sort = Arc::new(sort.with_preserve_partitioning(true));
    Some(Arc::new(SortPreservingMergeExec::new(
        merge.expr().clone(),
        sort,
    )))
}

/// Whether `operator` can move above the merge: it gives the same rows there, and is cheap enough
/// for one thread.
fn may_follow(merge: &SortPreservingMergeExec, operator: &Plan) -> bool {
    if let Some(projection) = operator.downcast_ref::<ProjectionExec>() {
        merge.fetch().is_some() || projection.expr().iter().all(|e| is_cheap(&e.expr))
    } else if let Some(filter) = operator.downcast_ref::<FilterExec>() {
        merge.fetch().or(filter.fetch()).is_none() && is_cheap(filter.predicate())
    } else {
        false
    }
}

fn is_cheap(expr: &PhysicalExprRef) -> bool {
    let costly = expr.exists(|e| {
        Ok(!(e.is::<Column>() || e.is::<Literal>() || e.is::<BinaryExpr>() || e.is::<CastExpr>()))
    });
    matches!(costly, Ok(false))
}

/// `plan` without the full sorts at the top of each of its branches, if each has one.
fn without_sorts(plan: &Plan) -> Option<Plan> {
    if let Some(sort) = plan.downcast_ref::<SortExec>() {
        return sort.fetch().is_none().then(|| sort.input().clone());
    }
    if !plan.is::<UnionExec>() && !plan.is::<ProjectionExec>() {
        return None;
    }
    let children = plan.children().into_iter().map(without_sorts);
    replace_children_if_necessary(plan.clone(), children.collect::<Option<_>>()?).ok()
}
