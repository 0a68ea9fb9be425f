//! The optimizer rule that finds writes of sorted rows.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;

use super::sink::SortedSink;
use crate::plan::{GpuSortOptions, Mode, Plan};

/// Replaces DataFusion's sink wherever `COPY` or `INSERT` writes sorted rows to files.
///
/// The new one gives each file a key range of its own, and encodes Parquet on every core.
/// [`with_gpu_sort`](crate::GpuSortExt::with_gpu_sort) installs this rule.
#[derive(Debug)]
pub struct SortedParquetRule;

impl PhysicalOptimizerRule for SortedParquetRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !takes_writes(config) {
            return Ok(plan);
        }
        plan.transform_down(|node| {
            // Any other node above a sink may be there to commit its files.
            if node.is::<AnalyzeExec>() || node.is::<ScalarSubqueryExec>() {
                return Ok(Transformed::no(node));
            }
            let ours = replacement(&node);
            let is_replaced = ours.is_some();
            Ok(Transformed::new(
                ours.unwrap_or(node),
                is_replaced,
                TreeNodeRecursion::Jump,
            ))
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

/// Whether our sink may stand in for DataFusion's in the query that is being planned.
pub fn takes_writes(config: &ConfigOptions) -> bool {
    let options = GpuSortOptions::of(config);
    options.mode != Mode::Off && !options.keeps_sinks
}

fn replacement(node: &Plan) -> Option<Plan> {
    let write = node.downcast_ref::<DataSinkExec>()?;
    let sink = match write.sink().downcast_ref::<SortedSink>() {
        Some(ours) => ours.clone(),
        None if write.sort_order().is_some() || is_sorted(write.input()) => {
            SortedSink::in_place_of(write)?
        }
        None => return None,
    };
    Some(sink.over(write.input()))
}

/// Whether the rows are in some order, even one whose keys a projection has dropped.
fn is_sorted(plan: &Plan) -> bool {
    keeps_order_of(plan, |node| node.output_ordering().is_some())
}

/// Whether the rows of `plan` are in the order of a node, itself included, that `is_source`.
pub fn keeps_order_of(plan: &Plan, is_source: fn(&Plan) -> bool) -> bool {
    let mut children = plan
        .children()
        .into_iter()
        .zip(plan.maintains_input_order());
    is_source(plan) || children.any(|(child, keeps)| keeps && keeps_order_of(child, is_source))
}
