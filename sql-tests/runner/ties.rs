//! Shows that an answer differs from DataFusion's only in an order that the query leaves open.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, collect};
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::{GpuSortRule, SortReport};
use datafusion_sqllogictest::convert_batches;

use crate::session::Plan;

type Rows = Vec<Vec<String>>;

/// Breaks the ties of every sort, first one way and then the other. The order was open if
/// DataFusion's answer changes between the two, and the GPU's is the same as DataFusion's in each.
pub async fn explain_the_difference(ctx: &SessionContext, sql: &str) -> Result<bool> {
    let mut answers = vec![];
    for descending in [false, true] {
        let stock = answer(ctx, sql, descending, false).await?;
        if answer(ctx, sql, descending, true).await? != stock {
            return Ok(false);
        }
        answers.push(stock);
    }
    Ok(answers[0] != answers[1])
}

async fn answer(ctx: &SessionContext, sql: &str, descending: bool, on_gpu: bool) -> Result<Rows> {
    let mut off = ctx.state();
    off.config_mut().options_mut().set("gpu_sort.mode", "off")?;
    let stock = SessionContext::new_with_state(off).sql(sql).await?;
    let mut plan = break_ties(stock.create_physical_plan().await?, descending)?;
    if on_gpu {
        plan = GpuSortRule.optimize(plan, ctx.state().config_options())?;
    }
    let batches = collect(plan.clone(), ctx.task_ctx()).await?;
    assert_eq!(SortReport::of(plan.as_ref()).gpu_sorts > 0, on_gpu, "{sql}");
    Ok(convert_batches(&plan.schema(), batches, false).unwrap())
}

/// Appends every column to the keys of each sort and merge.
fn break_ties(plan: Plan, descending: bool) -> Result<Plan> {
    let sort = |keys: &LexOrdering, input: &Plan| {
        let options = SortOptions::new(descending, descending);
        let schema = input.schema();
        let columns = schema.fields().iter().enumerate();
        let columns = columns.map(|(index, field)| Arc::new(Column::new(field.name(), index)));
        let mut keys = keys.clone();
        keys.extend(columns.map(|column| PhysicalSortExpr::new(column, options)));
        let several = input.output_partitioning().partition_count() > 1;
        SortExec::new(keys, input.clone()).with_preserve_partitioning(several)
    };
    let broken = plan.transform_up(|node| {
        let broken: Plan = if let Some(old) = node.downcast_ref::<SortExec>() {
            Arc::new(sort(old.expr(), old.input()).with_fetch(node.fetch()))
        } else if let Some(old) = node.downcast_ref::<SortPreservingMergeExec>() {
            let sorted = sort(old.expr(), old.input());
            let merge = SortPreservingMergeExec::new(sorted.expr().clone(), Arc::new(sorted));
            Arc::new(merge.with_fetch(node.fetch()))
        } else {
            return Ok(Transformed::no(node));
        };
        Ok(Transformed::yes(broken))
    });
    Ok(broken?.data)
}
