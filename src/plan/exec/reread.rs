//! Inputs that can be read a second time, so that a fallback needs no copy of their rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::TaskContext;
use datafusion::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::input::ReplayableInput;
use crate::plan::rewrite::SortRewrite;

/// Whether the input is Parquet files or batches in memory. Other formats may come from a pipe.
pub fn is_possible(rewrite: &SortRewrite) -> bool {
    needs_no_copy(rewrite)
        || source(rewrite).is_some_and(|source| source.is::<MemorySourceConfig>())
}

/// Whether the sort should keep no host copy of its rows, and count on reading them again. That is
/// so for Parquet only: a copy of a batch in memory shares its buffers, so it is kept while the
/// pool has room.
pub fn needs_no_copy(rewrite: &SortRewrite) -> bool {
    parquet_scan(rewrite).is_some()
}

/// The whole input again, from its first row. It fails if a file has changed since the query was
/// planned, because the byte ranges to read came from the file's old size.
pub async fn inputs(
    rewrite: &SortRewrite,
    context: &Arc<TaskContext>,
) -> Result<Vec<ReplayableInput>> {
    let plan = reset_plan_states(rewrite.replaced.input().clone())?;
    check_files(rewrite, context).await?;
    let shared = Arc::new((rewrite.clone(), context.clone()));
    // A file may also change while it is read, so the last input to end checks again.
    let checked = |input: ReplayableInput| {
        let shared = shared.clone();
        input.ending_with(async move {
            match Arc::into_inner(shared) {
                Some((rewrite, context)) => check_files(&rewrite, &context).await,
                None => Ok(()),
            }
        })
    };
    Ok(ReplayableInput::all_of(&plan, context)
        .into_iter()
        .map(checked)
        .collect())
}

async fn check_files(rewrite: &SortRewrite, context: &TaskContext) -> Result<()> {
    let Some(scan) = parquet_scan(rewrite) else {
        return Ok(());
    };
    let store = context.runtime_env().object_store(&scan.object_store_url)?;
    // A file is listed once for each of its ranges.
    let files = scan.file_groups.iter().flat_map(|group| group.iter());
    let files =
        BTreeMap::from_iter(files.map(|file| (&file.object_meta.location, &file.object_meta)));
    let checks = Vec::from_iter(files.into_values().map(|file| check_file(&*store, file)));
    let concurrency = context
        .session_config()
        .options()
        .execution
        .meta_fetch_concurrency;
    stream::iter(checks)
        .buffer_unordered(concurrency.get())
        .try_collect()
        .await
}

async fn check_file(store: &dyn ObjectStore, planned: &ObjectMeta) -> Result<()> {
    let now = store.head(&planned.location).await?;
    // A table format lists its files with no ETags, and some stores quote an ETag only in a header.
    let tags = planned.e_tag.as_ref().zip(now.e_tag.as_ref());
    let is_retagged = tags.is_some_and(|(old, new)| old.trim_matches('"') != new.trim_matches('"'));
    if now.size != planned.size || is_retagged {
        let file = &planned.location;
        return exec_err!("the GPU failed, and its input cannot be read again: {file} has changed");
    }
    Ok(())
}

fn parquet_scan(rewrite: &SortRewrite) -> Option<&FileScanConfig> {
    let scan = source(rewrite)?.downcast_ref::<FileScanConfig>()?;
    (scan.file_source().file_type() == "parquet").then_some(scan)
}

/// The source below the input, if only filters, projections and repartitions lie between, and one
/// sort reads all of it. A partition cannot be read again alone, since partitions may share files.
fn source(rewrite: &SortRewrite) -> Option<&Arc<dyn DataSource>> {
    let mut plan = rewrite.replaced.input();
    while plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<RepartitionExec>() {
        plan = plan.children()[0];
    }
    let source = plan.downcast_ref().map(DataSourceExec::data_source);
    source.filter(|_| rewrite.replaced.sort_count() == 1)
}
