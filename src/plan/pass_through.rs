//! The boilerplate of a plan node that passes on its one child's rows.

/// The methods of `ExecutionPlan` for such a node, whose child is the named field.
///
/// The caller imports `Arc`, `ExecutionPlan` and DataFusion's `Result`.
/// It is exported for this workspace's other crates, and is no part of the API.
#[doc(hidden)]
#[macro_export]
macro_rules! pass_through {
    ($child:tt) => {
        $crate::pass_through!($child, except statistics);

        fn child_stats_requests(
            &self,
            partition: Option<usize>,
        ) -> Vec<datafusion::physical_plan::ChildStats> {
            vec![datafusion::physical_plan::ChildStats::At(partition)]
        }

        fn statistics_from_inputs(
            &self,
            inputs: &[Arc<datafusion::common::Statistics>],
            _: &datafusion::physical_plan::StatisticsArgs,
        ) -> Result<Arc<datafusion::common::Statistics>> {
            Ok(inputs[0].clone())
        }
    };
    ($child:tt, except statistics) => {
        fn name(&self) -> &str {
            Self::static_name()
        }

        fn properties(&self) -> &Arc<datafusion::physical_plan::PlanProperties> {
            self.$child.properties()
        }

        fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
            vec![&self.$child]
        }

        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(
                &datafusion::physical_expr::PhysicalExprRef,
            ) -> Result<datafusion::common::tree_node::TreeNodeRecursion>,
        ) -> Result<datafusion::common::tree_node::TreeNodeRecursion> {
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }
    };
}
