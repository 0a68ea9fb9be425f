//! Lets a registered table be queried under a memory limit.
//!
//! The table is scanned in slices, and DataFusion would charge each slice for the whole buffers
//! that it shares. So each slice is copied.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use datafusion_gpu_sort::table::unshared;
use futures::StreamExt;

type Plan = Arc<dyn ExecutionPlan>;

/// Puts an [`UnshareExec`] above each scan of memory.
#[derive(Debug)]
pub struct UnshareRule;

impl PhysicalOptimizerRule for UnshareRule {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| {
            let source = node.downcast_ref().map(DataSourceExec::data_source);
            Ok(
                match source.is_some_and(|source| source.is::<MemorySourceConfig>()) {
                    true => Transformed::yes(Arc::new(UnshareExec(node)) as _),
                    false => Transformed::no(node),
                },
            )
        })
        .data()
    }

    fn name(&self) -> &str {
        "Unshare"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Copies each slice as it is read, if the pool has a limit.
#[derive(Debug)]
struct UnshareExec(Plan);

impl DisplayAs for UnshareExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for UnshareExec {
    datafusion_gpu_sort::pass_through!(0);

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(children[0].clone())))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let limit = context.memory_pool().memory_limit();
        let slices = self.0.execute(partition, context)?;
        if matches!(limit, MemoryLimit::Infinite) {
            return Ok(slices);
        }
        let copies = slices.map(|slice| Ok(unshared(&slice?)?));
        let copies = RecordBatchStreamAdapter::new(self.schema(), copies);
        Ok(Box::pin(copies))
    }
}
