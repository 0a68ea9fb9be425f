//! The optimizer rule that finds writes of sorted rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;

use super::sink::SortedParquetSink;
use crate::plan::{GpuSortOptions, Mode, Plan};

/// Replaces DataFusion's Parquet writer wherever its input is sorted.
///
/// The new writer encodes on every core, and gives each file a key range of its own.
/// [`with_gpu_sort`](crate::GpuSortExt::with_gpu_sort) installs this rule.
#[derive(Debug)]
pub struct SortedParquetRule;

impl PhysicalOptimizerRule for SortedParquetRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let options = config.extensions.get::<GpuSortOptions>();
        if options.is_some_and(|options| options.mode == Mode::Off) {
            return Ok(plan);
        }
        plan.transform_down(|node| {
            Ok(replacement(&node).map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "SortedParquet"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn replacement(node: &Plan) -> Option<Plan> {
    let write = node.downcast_ref::<DataSinkExec>()?;
    let stock = write.sink().downcast_ref::<ParquetSink>()?;
    let (input, order) = (write.input(), write.sort_order());
    if input.boundedness().is_unbounded() || !(order.is_some() || is_sorted(input)) {
        return None;
    }
    let keys = order.clone().map(Into::into);
    let sink = Arc::new(SortedParquetSink::new(stock, keys));
    Some(Arc::new(DataSinkExec::new(
        input.clone(),
        sink,
        order.clone(),
    )))
}

/// Whether the rows are in some order, even one whose keys a projection has dropped.
fn is_sorted(plan: &Plan) -> bool {
    let mut children = plan
        .children()
        .into_iter()
        .zip(plan.maintains_input_order());
    plan.output_ordering().is_some()
        || children.any(|(child, keeps_order)| keeps_order && is_sorted(child))
}
