//! The optimizer rule: walks the plan from the top and replaces the widest job at each node.

mod above;
mod aggregate;
mod find;
mod merge;
mod orderings;
mod rearrange;
mod restore;
mod sort;
mod verdict;
mod window;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::replace_children_if_necessary;

use super::job::Attempt;
use super::limit::with_exact_top_k;
use super::{CpuFallbackExec, GpuSortExec, GpuSortOptions, Mode, Plan};
use above::Above;
use find::find_job;
pub(super) use restore::RestoreSortsRule;
use verdict::Verdict;

/// Replaces DataFusion's sorts with [`GpuSortExec`].
///
/// It must run after `FilterPushdown(Post)` and before `SanityCheckPlan`, which is where
/// [`with_gpu_sort`](super::GpuSortExt::with_gpu_sort) puts it.
#[derive(Debug)]
pub struct GpuSortRule;

impl GpuSortRule {
    /// Replaces each sort and each merge by itself, and moves nothing.
    ///
    /// This is for a part of a plan that was made elsewhere. The operators that have metrics keep
    /// their number and their order, and every row stays in its partition.
    pub fn one_for_one(plan: &Plan, options: &GpuSortOptions) -> Result<Plan> {
        let single: Finder = |plan, _| {
            let job = sort::each_partition(plan).or_else(|| merge::find(plan));
            job.map(Ok)
        };
        match options.mode {
            Mode::Off => Ok(plan.clone()),
            _ => {
                let plan = with_exact_top_k(plan.clone())?;
                rewrite(&plan, &Above::default(), options, single)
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
            Ok(match rearrange::bring_to_sort(&node, &options) {
                Some(rearranged) => Transformed::yes(rearranged),
                None => Transformed::no(node),
            })
        })?;
        let plan = with_exact_top_k(plan.data)?;
        rewrite(&plan, &Above::default(), &options, find_job)
    }

    fn name(&self) -> &str {
        "GpuSort"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

type Finder = fn(&Plan, &Above) -> Option<Attempt>;

fn rewrite(plan: &Plan, above: &Above, options: &GpuSortOptions, find: Finder) -> Result<Plan> {
    if plan.is::<GpuSortExec>() || plan.is::<CpuFallbackExec>() {
        return Ok(plan.clone());
    }
    let with_children_rewritten = || {
        let children = plan.children().into_iter().enumerate();
        let children = children
            .map(|(index, child)| rewrite(child, &above.for_child(plan, index), options, find))
            .collect::<Result<_>>()?;
        replace_children_if_necessary(plan.clone(), children)
    };
    let mut job = match find(plan, above) {
        None => return with_children_rewritten(),
        Some(Err(reason)) => return Ok(CpuFallbackExec::above(with_children_rewritten()?, reason)),
        Some(Ok(job)) => job,
    };

    job.is_beside_join = above.is_beside_join;
    let verdict = Verdict::on(&job, above, options);
    let operators = job.stock.operators().iter().rev();
    let above_input = operators.fold(above.clone(), |above, node| above.for_child(node, 0));
    job.stock = job
        .stock
        .over(rewrite(job.stock.input(), &above_input, options, find)?)?;
    match verdict {
        Verdict::Gpu => Ok(Arc::new(GpuSortExec::try_new(job, options.clone())?)),
        Verdict::Unable(reason) if options.mode == Mode::Require => {
            plan_err!("gpu_sort.mode is 'require', but {reason}")
        }
        Verdict::Unable(reason) | Verdict::Cpu(reason) => {
            Ok(CpuFallbackExec::above(job.stock.top().clone(), reason))
        }
    }
}
