//! Lets a table provider keep the sink that it planned.
//!
//! A table format asks its `ParquetSink` which files it wrote, and commits those. In a physical
//! plan that sink looks like `COPY`'s, so the two are told apart in the logical plan.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use crate::plan::{GpuSortOptions, Plan};

type Planner = Option<Arc<dyn QueryPlanner + Send + Sync>>;

/// Wraps the session's planner, or DataFusion's default one.
#[derive(Debug)]
pub struct SinkKeeper(Planner);

impl SinkKeeper {
    pub fn wrap(planner: &mut Planner) {
        *planner = Some(Arc::new(Self(planner.take())));
    }
}

#[async_trait]
impl QueryPlanner for SinkKeeper {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let writes_elsewhere = query.exists(|node| Ok(writes_to_provider(node)))?;
        let state = session.as_any().downcast_ref::<SessionState>();
        let state = state.filter(|_| writes_elsewhere).map(keeping_sinks);
        let session = state.as_ref().map_or(session, |state| state);
        match &self.0 {
            Some(planner) => planner.create_physical_plan(query, session).await,
            None => (DefaultPhysicalPlanner::default().create_physical_plan(query, session)).await,
        }
    }
}

fn writes_to_provider(node: &LogicalPlan) -> bool {
    let LogicalPlan::Dml(write) = node else {
        return false;
    };
    !source_as_provider(&write.target).is_ok_and(|table| table.is::<ListingTable>())
}

fn keeping_sinks(state: &SessionState) -> SessionState {
    let mut state = state.clone();
    let extensions = &mut state.config_mut().options_mut().extensions;
    if let Some(options) = extensions.get_mut::<GpuSortOptions>() {
        options.keeps_sinks = true;
    }
    state
}
