//! Inputs that can be read a second time, so that a fallback needs no copy of their rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::feed::Feed;
use crate::plan::Plan;
use crate::plan::job::Job;

/// Partitions may share a scan's files, so one sort must read them all.
pub fn is_possible(job: &Job) -> bool {
    job.stock.sorts() == 1 && only_scans_parquet(job.stock.input())
}

/// The whole input again, from its first row.
pub fn feeds(job: &Job, context: &Arc<TaskContext>) -> Result<Vec<Feed>> {
    let input = reset_plan_states(job.stock.input().clone())?;
    Ok(Feed::all_of(&input, context))
}

/// Other formats may come from a pipe.
fn only_scans_parquet(plan: &Plan) -> bool {
    if plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<RepartitionExec>() {
        return only_scans_parquet(plan.children()[0]);
    }
    let source = plan.downcast_ref().map(DataSourceExec::data_source);
    let scan = source.and_then(|source| source.downcast_ref::<FileScanConfig>());
    scan.is_some_and(|scan| scan.file_source().file_type() == "parquet")
}
