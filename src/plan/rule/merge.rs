//! Finds work for the GPU in `SortPreservingMergeExec`, which runs on one thread.

use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::orderings::as_merge;
use crate::plan::Plan;
use crate::plan::job::{Job, Kind, Stock};

/// A merge with no sort to join. The GPU sorts its input afresh.
pub fn find(plan: &Plan) -> Option<Job> {
    let mut job = Job::new(
        Stock::new(plan),
        Kind::Merge,
        as_merge(plan)?.expr().clone(),
    );
    job.fetch = plan.fetch();
    Some(job)
}

/// Extends `job` over the merge above it, if one sort of all partitions gives the same rows.
pub fn absorb(mut job: Job, plan: &Plan) -> Option<Job> {
    let merge = plan.downcast_ref::<SortPreservingMergeExec>()?;
    let limits_agree = match (job.fetch, merge.fetch()) {
        (Some(each), all) => all.is_some_and(|all| all <= each),
        (None, _) => true,
    };
    (merge.expr() == &job.ordering && limits_agree).then(|| {
        job.stock.push(plan);
        job.fetch = merge.fetch();
        job
    })
}
