//! Asks each kind of job whether it starts at an operator.

use super::above::Above;
use super::{aggregate, merge, sort, window};
use crate::plan::Plan;
use crate::plan::job::Attempt;
use crate::policy::CpuReason;

/// The job of `plan` and as many operators below it as possible.
///
/// It is `None` for an operator that is no sort, merge, window or ordered aggregate.
pub fn find_job(plan: &Plan, above: &Above) -> Option<Attempt> {
    let job = window::find_under_merge(plan, above)
        .or_else(|| sort::find(plan))
        .or_else(|| window::find_top_of_partitions(plan))
        .or_else(|| merge::find(plan));
    job.map(Ok)
        .or_else(|| window::find(plan, above))
        .or_else(|| aggregate::find(plan, above))
        .or_else(|| sort::keys_of(plan).map(|_| Err(CpuReason::AlreadySorted)))
}
