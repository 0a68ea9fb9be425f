//! Keeps sorts above a `LIMIT … OFFSET`.
//!
//! In `SELECT * FROM (SELECT * FROM t LIMIT 6 OFFSET 3) ORDER BY k`, DataFusion moves the sort
//! below the limit and has it keep 6 rows, where the limit needs 9. So while DataFusion places
//! its sorts, a node that no sort can pass stands above each such limit.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, replace_children_if_necessary,
};

use crate::plan::{GpuSortOptions, Mode, Plan, only_child};

/// One goes just before DataFusion's `EnsureRequirements`, and the other just after.
#[derive(Debug)]
pub enum OffsetFenceRule {
    Add,
    Remove,
}

impl PhysicalOptimizerRule for OffsetFenceRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        match self {
            _ if GpuSortOptions::of(config).mode == Mode::Off => Ok(plan),
            Self::Add => add_fences(plan, false),
            Self::Remove => plan
                .transform_up(|node| {
                    Ok(match node.downcast_ref::<FenceExec>() {
                        Some(fence) => Transformed::yes(fence.limit.clone()),
                        None => Transformed::no(node),
                    })
                })
                .data(),
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Add => "AddOffsetFences",
            Self::Remove => "RemoveOffsetFences",
        }
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn add_fences(plan: Plan, is_below_sort: bool) -> Result<Plan> {
    let children = plan.children().into_iter();
    let children = children
        .zip(plan.required_input_ordering())
        .map(|(child, required)| {
            let sorts = plan.is::<SortExec>() || required.is_some();
            add_fences(child.clone(), is_below_sort || sorts)
        })
        .collect::<Result<_>>()?;
    let plan = replace_children_if_necessary(plan, children)?;
    let limit = plan.downcast_ref::<GlobalLimitExec>();
    Ok(
        match is_below_sort && limit.is_some_and(|limit| limit.skip() > 0) {
            true => FenceExec::above(plan),
            false => plan,
        },
    )
}

/// A node that no sort is pushed below. It also hides the order of its input, or DataFusion would
/// remove a sort as needless and push that sort's limit down.
#[derive(Debug)]
struct FenceExec {
    limit: Plan,
    properties: Arc<PlanProperties>,
}

impl FenceExec {
    fn above(limit: Plan) -> Plan {
        let mut unordered = limit.properties().eq_properties.clone();
        unordered.clear_orderings();
        let properties = PlanProperties::clone(limit.properties()).with_eq_properties(unordered);
        Arc::new(Self {
            limit,
            properties: Arc::new(properties),
        })
    }
}

impl DisplayAs for FenceExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for FenceExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.limit]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        only_child(children).map(Self::above)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a fence is removed before the plan runs")
    }
}
