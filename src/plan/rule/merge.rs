//! Finds work for the GPU in `SortPreservingMergeExec`, which runs on one thread.

use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::orderings::as_merge;
use crate::plan::Plan;
use crate::plan::rewrite::{ReplacedOperators, RewriteKind, SortRewrite};

/// A merge by itself. The GPU sorts its input from scratch.
pub fn find(plan: &Plan) -> Option<SortRewrite> {
    let mut rewrite = SortRewrite::new(
        ReplacedOperators::new(plan),
        RewriteKind::Merge,
        as_merge(plan)?.expr().clone(),
    );
    rewrite.fetch = plan.fetch();
    Some(rewrite)
}

/// Extends `rewrite` over the merge above it, if one sort of all partitions gives the same rows.
pub fn absorb(mut rewrite: SortRewrite, plan: &Plan) -> Option<SortRewrite> {
    let merge = plan.downcast_ref::<SortPreservingMergeExec>()?;
    let limits_agree = match (rewrite.fetch, merge.fetch()) {
        (Some(each), all) => all.is_some_and(|all| all <= each),
        (None, _) => true,
    };
    (merge.expr() == &rewrite.ordering && limits_agree).then(|| {
        rewrite.replaced.push(plan);
        rewrite.fetch = merge.fetch();
        rewrite
    })
}
