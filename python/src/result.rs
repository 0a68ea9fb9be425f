//! Makes the batches of a sorted result large, since Python imports them one by one on one thread.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion_gpu_sort::GpuSortExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Lifts the bound on the rows of a batch, if nothing computes on them after the GPU.
pub fn in_large_batches(plan: Plan) -> Result<Plan> {
    if let Some(sort) = plan.downcast_ref::<GpuSortExec>() {
        return Ok(Arc::new(sort.with_batch_size(usize::MAX)?));
    }
    match plan.downcast_ref::<ProjectionExec>() {
        Some(choice) if choice.expr().iter().all(|each| each.expr.is::<Column>()) => {
            let input = in_large_batches(choice.input().clone())?;
            replace_children_if_necessary(plan, vec![input])
        }
        _ => Ok(plan),
    }
}
