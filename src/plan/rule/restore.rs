//! Lets a plan be optimized again.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::plan::{CpuFallbackExec, GpuSortExec, Plan};

/// Puts DataFusion's own operators back, before the rules that look for a `SortExec`.
#[derive(Debug)]
pub struct RestoreSortsRule;

impl PhysicalOptimizerRule for RestoreSortsRule {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| {
            Ok(if let Some(sort) = node.downcast_ref::<GpuSortExec>() {
                Transformed::yes(sort.datafusion_plan().clone())
            } else if node.is::<CpuFallbackExec>() {
                Transformed::yes(node.children()[0].clone())
            } else {
                Transformed::no(node)
            })
        })
        .data()
    }

    fn name(&self) -> &str {
        "RestoreSorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
