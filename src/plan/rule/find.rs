//! Tries each kind of rewrite on an operator.

use super::ancestors::Ancestors;
use super::verdict::Verdict;
use super::{aggregate, merge, sort, window};
use crate::plan::rewrite::Attempt;
use crate::plan::{GpuSortOptions, Plan};
use crate::policy::CpuReason;

/// The rewrite of `plan` and as many operators below it as possible.
///
/// It is `None` for an operator that is no sort, merge, window or ordered aggregate.
pub fn find_rewrite(plan: &Plan, above: &Ancestors, options: &GpuSortOptions) -> Option<Attempt> {
    find(plan, above, options, true)
}

/// The same, with one sort of a window at most.
pub fn find_one_sort(plan: &Plan, above: &Ancestors, options: &GpuSortOptions) -> Option<Attempt> {
    find(plan, above, options, false)
}

fn find(
    plan: &Plan,
    above: &Ancestors,
    options: &GpuSortOptions,
    may_sort_again: bool,
) -> Option<Attempt> {
    // A window that stays on the CPU does not keep a sort above it there.
    let stands = |attempt: &Attempt| match attempt {
        Ok(rewrite) if window::expressions(plan).is_none() => {
            Verdict::on(rewrite, above, options) == Verdict::Gpu
        }
        _ => true,
    };
    let plain = || {
        let rewrite = sort::find(plan).or_else(|| window::find_top_of_partitions(plan));
        rewrite.or_else(|| merge::find(plan)).map(Ok)
    };
    (window::find(plan, above, may_sort_again).filter(stands))
        .or_else(plain)
        .or_else(|| aggregate::find(plan, above))
        .or_else(|| sort::keys_of(plan).map(|_| Err(CpuReason::AlreadySorted)))
}
