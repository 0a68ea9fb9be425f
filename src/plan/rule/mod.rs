//! The optimizer rule. It walks the plan from the top, and at each node replaces the longest chain
//! of operators that it can.

mod aggregate;
mod ancestors;
mod calls;
mod find;
mod merge;
mod orderings;
mod rearrange;
mod restore;
mod sort;
mod split;
mod verdict;
mod window;
mod window_aggregates;
mod zoned_ranges;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::replace_children_if_necessary;

use super::limit::with_exact_top_k;
use super::rewrite::Attempt;
use super::{CpuFallbackExec, GpuSortExec, GpuSortOptions, Mode, Plan};
use ancestors::Ancestors;
use find::{find_one_sort, find_rewrite};
pub(super) use restore::RestoreSortsRule;
use verdict::Verdict;
pub(super) use window_aggregates::WindowAggregateRule;
pub(super) use zoned_ranges::ZonedRangeRule;

/// Replaces DataFusion's sorts with [`GpuSortExec`].
///
/// It must run after `FilterPushdown(Post)` and before `SanityCheckPlan`, which is where
/// [`with_gpu_sort`](super::GpuSortExt::with_gpu_sort) puts it.
#[derive(Debug)]
pub struct GpuSortRule;

impl GpuSortRule {
    /// Replaces each sort and each merge by itself, and moves nothing.
    ///
    /// This is for a part of a plan that was made elsewhere, such as a Ballista stage. The
    /// operators that have metrics keep their number and their order, and every row stays in its
    /// partition. Windows and aggregates are left as they are.
    pub fn one_for_one(plan: &Plan, options: &GpuSortOptions) -> Result<Plan> {
        let single: Finder = |plan, _, _| {
            let rewrite = sort::each_partition(plan).or_else(|| merge::find(plan));
            rewrite.map(Ok)
        };
        match options.mode {
            Mode::Off => Ok(plan.clone()),
            _ => {
                let plan = with_exact_top_k(plan.clone())?;
                replace_sorts(&plan, &Ancestors::default(), options, single)
            }
        }
    }
}

impl PhysicalOptimizerRule for GpuSortRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let options = GpuSortOptions::of(config);
        if options.mode == Mode::Off {
            return Ok(plan);
        }
        let plan = plan.transform_down(|node| {
            let rearranged = rearrange::bring_to_sort(&node, &options);
            Ok(
                match rearranged.or_else(|| split::split_window(&node, &options)) {
                    Some(rearranged) => Transformed::yes(rearranged),
                    None => Transformed::no(node),
                },
            )
        })?;
        let plan = with_exact_top_k(plan.data)?;
        replace_sorts(&plan, &Ancestors::default(), &options, find_rewrite)
    }

    fn name(&self) -> &str {
        "GpuSort"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

type Finder = fn(&Plan, &Ancestors, &GpuSortOptions) -> Option<Attempt>;

fn replace_sorts(
    plan: &Plan,
    above: &Ancestors,
    options: &GpuSortOptions,
    find: Finder,
) -> Result<Plan> {
    if plan.is::<GpuSortExec>() || plan.is::<CpuFallbackExec>() {
        return Ok(plan.clone());
    }
    let with_children_rewritten = || {
        let children = plan.children().into_iter().enumerate();
        let children = children
            .map(|(index, child)| {
                replace_sorts(child, &above.for_child(plan, index), options, find)
            })
            .collect::<Result<_>>()?;
        replace_children_if_necessary(plan.clone(), children)
    };
    let mut rewrite = match find(plan, above, options) {
        None => return with_children_rewritten(),
        Some(Err(reason)) => return Ok(CpuFallbackExec::above(with_children_rewritten()?, reason)),
        Some(Ok(rewrite)) => rewrite,
    };

    rewrite.is_beside_join = above.is_beside_join;
    let verdict = Verdict::on(&rewrite, above, options);
    if (rewrite.calls.as_ref())
        .is_some_and(|calls| !calls.is_aggregate() && calls.sorts().next().is_some())
    {
        rewrite.plan_separately = Some(|plan, options| {
            replace_sorts(plan, &Ancestors::default(), options, find_one_sort)
        });
    }
    let above_input = above.for_input_of(&rewrite.replaced);
    rewrite.replaced = rewrite.replaced.over(replace_sorts(
        rewrite.replaced.input(),
        &above_input,
        options,
        find,
    )?)?;
    match verdict {
        Verdict::Gpu => Ok(Arc::new(GpuSortExec::try_new(rewrite, options.clone())?)),
        Verdict::Unable(reason) if options.mode == Mode::Require => {
            plan_err!("gpu_sort.mode is 'require', but {reason}")
        }
        Verdict::Unable(reason) | Verdict::Cpu(reason) => Ok(CpuFallbackExec::above(
            rewrite.replaced.top().clone(),
            reason,
        )),
    }
}
