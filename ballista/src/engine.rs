//! Rewrites each task's plan, and hands it to Ballista's own engine.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::JobId;
use ballista_core::execution_plans::RuntimeStatsExec;
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_gpu_sort::{GpuSortOptions, GpuSortRule, SortReport};

use crate::connections::Connections;
use crate::size::with_shuffle_sizes;

/// Ballista's execution engine, with the sorts and merges of each stage on the local GPU.
pub struct GpuEngine {
    options: GpuSortOptions,
    inner: DefaultExecutionEngine,
}

impl GpuEngine {
    /// Keeps an idle connection to another executor for `client_ttl`.
    pub fn new(options: GpuSortOptions, client_ttl: Duration) -> Self {
        let inner = match client_ttl.is_zero() {
            true => DefaultExecutionEngine::new(),
            false => DefaultExecutionEngine::with_client_pool(Connections::new(client_ttl)),
        };
        Self { options, inner }
    }
}

impl ExecutionEngine for GpuEngine {
    fn create_query_stage_exec(
        &self,
        job_id: JobId,
        stage_id: usize,
        task_id: usize,
        global_output_partition_ids: Vec<usize>,
        mut plan: Arc<dyn ExecutionPlan>,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let note = |reason: &str| {
            log::info!("task {job_id}/{stage_id}/{task_id} sorts on the CPU: {reason}");
        };
        // Ballista looks for these below its own operators only, and routes rows by what it finds.
        if plan.exists(|node| Ok(node.is::<RuntimeStatsExec>()))? {
            note("its stage samples rows for a parallel window");
        } else {
            // The scheduler matches a task's metrics to its own plan by their position.
            plan = GpuSortRule::one_for_one(&with_shuffle_sizes(plan)?, &self.options)?;
            let report = SortReport::of(plan.as_ref());
            report.fallback_reasons.iter().for_each(|why| note(why));
        }
        self.inner.create_query_stage_exec(
            job_id,
            stage_id,
            task_id,
            global_output_partition_ids,
            plan,
            work_dir,
            config,
        )
    }
}
