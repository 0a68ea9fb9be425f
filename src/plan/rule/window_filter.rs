//! Moves the `FILTER` of a window's aggregate into its argument, where the physical rule can see it.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFunctionDefinition, when};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::calls::unordered;
use crate::plan::{GpuSortOptions, Mode};

/// Rewrites `sum(x) FILTER (WHERE keep) OVER …` as `sum(CASE WHEN keep THEN x END) OVER …`. The five
/// aggregates that the GPU has in windows all skip nulls.
#[derive(Debug)]
pub struct WindowFilterRule;

impl OptimizerRule for WindowFilterRule {
    fn name(&self) -> &str {
        "gpu_window_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if !matches!(plan, LogicalPlan::Window(_))
            || GpuSortOptions::of(&config.options()).mode == Mode::Off
        {
            return Ok(Transformed::no(plan));
        }
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr
                .transform_down(move_filter)?
                .update_data(|expr| name.restore(expr)))
        })
    }
}

fn move_filter(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::WindowFunction(call) = &mut expr
        && let WindowFunctionDefinition::AggregateUDF(function) = &call.fun
        && unordered(function).is_some()
        && let [argument] = &mut call.params.args[..]
        && let Some(filter) = call.params.filter.take()
    {
        *argument = when(*filter, argument.clone()).end()?;
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}
