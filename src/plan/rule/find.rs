//! Tries each kind of rewrite on an operator.

use super::ancestors::Ancestors;
use super::{aggregate, merge, sort, window};
use crate::plan::Plan;
use crate::plan::rewrite::Attempt;
use crate::policy::CpuReason;

/// The rewrite of `plan` and as many operators below it as possible.
///
/// It is `None` for an operator that is no sort, merge, window or ordered aggregate.
pub fn find_rewrite(plan: &Plan, above: &Ancestors) -> Option<Attempt> {
    let rewrite = window::find_under_merge(plan, above)
        .or_else(|| sort::find(plan))
        .or_else(|| window::find_top_of_partitions(plan))
        .or_else(|| merge::find(plan));
    rewrite
        .map(Ok)
        .or_else(|| window::find(plan, above))
        .or_else(|| aggregate::find(plan, above))
        .or_else(|| sort::keys_of(plan).map(|_| Err(CpuReason::AlreadySorted)))
}
