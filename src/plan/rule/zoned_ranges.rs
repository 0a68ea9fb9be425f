//! Gives windows their [`ZonedRange`]s, before DataFusion draws conclusions from their functions.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use super::window;
use crate::plan::rewrite::sorted_window;
use crate::plan::zoned_range::ZonedRange;
use crate::plan::{GpuSortOptions, Mode, Plan};

#[derive(Debug)]
pub struct ZonedRangeRule;

impl PhysicalOptimizerRule for ZonedRangeRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if GpuSortOptions::of(config).mode == Mode::Off {
            return Ok(plan);
        }
        plan.transform_up(|node| {
            let Some(exprs) = window::expressions(&node) else {
                return Ok(Transformed::no(node));
            };
            let input = node.children()[0];
            let replaced = exprs.iter().map(|expr| {
                ZonedRange::replacing(expr, &input.schema()).unwrap_or_else(|| expr.clone())
            });
            let replaced = Vec::from_iter(replaced);
            if replaced
                .iter()
                .zip(exprs)
                .all(|(new, old)| Arc::ptr_eq(new, old))
            {
                return Ok(Transformed::no(node));
            }
            sorted_window(replaced, input.clone(), window::is_partitioned(&node))
                .map(Transformed::yes)
        })
        .data()
    }

    fn name(&self) -> &str {
        "ZonedRange"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
