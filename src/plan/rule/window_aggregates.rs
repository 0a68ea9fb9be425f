//! Prepares the aggregates of windows, while they are still logical expressions.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, WindowFunctionDefinition, when};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::calls::unordered;
use crate::columns::holds_type;
use crate::plan::sliding_sum::SlidingSum;
use crate::plan::{GpuSortOptions, Mode};

/// Rewrites `sum(x) FILTER (WHERE keep) OVER …` as `sum(CASE WHEN keep THEN x END) OVER …`, since the
/// physical rule cannot see a filter. The five aggregates that the GPU has in windows all skip nulls.
///
/// It also gives sums and averages of floats their [`SlidingSum`], for when DataFusion computes them.
#[derive(Debug)]
pub struct WindowAggregateRule;

impl OptimizerRule for WindowAggregateRule {
    fn name(&self) -> &str {
        "gpu_window_aggregates"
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
        let (names, input) = (NamePreserver::new(&plan), plan.inputs()[0].schema().clone());
        let moves_filters = stay_distinct(plan.expressions(), &input)?;
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr
                .transform_down(|expr| prepare(expr, &input, moves_filters))?
                .update_data(|expr| name.restore(expr)))
        })
    }
}

/// Whether the calls of a window still differ once their filters have moved. DataFusion cannot plan a
/// window that has one call twice.
fn stay_distinct(calls: Vec<Expr>, input: &DFSchema) -> Result<bool> {
    let (count, mut prepared) = (calls.len(), HashSet::new());
    for call in calls.into_iter().map(|call| call.unalias_nested().data) {
        // With a constant filter, the argument is simplified again.
        let is_constant = matches!(&call, Expr::WindowFunction(call) if matches!(call.params.filter.as_deref(), Some(Expr::Literal(..))));
        if count > 1 && (is_constant || !prepared.insert(prepare(call, input, true)?.data)) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn prepare(mut expr: Expr, input: &DFSchema, moves_filters: bool) -> Result<Transformed<Expr>> {
    let mut is_changed = false;
    if let Expr::WindowFunction(call) = &mut expr
        && let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun
        && unordered(function).is_some()
        && let [argument] = &mut call.params.args[..]
    {
        let data_type = argument.get_type(input)?;
        if let Some(exact) =
            SlidingSum::replacing(function, &data_type).filter(|_| !call.params.distinct)
        {
            (*function, is_changed) = (exact, true);
        }
        // CASE cannot make a null of a type that has no validity bitmap.
        let lacks_bitmap =
            |of: &DataType| matches!(of, DataType::Union(..) | DataType::RunEndEncoded(..));
        if let Some(filter) = call
            .params
            .filter
            .take_if(|_| moves_filters && !holds_type(&data_type, lacks_bitmap))
        {
            (*argument, is_changed) = (when(*filter, argument.clone()).end()?, true);
        }
    }
    Ok(Transformed::new_transformed(expr, is_changed))
}
