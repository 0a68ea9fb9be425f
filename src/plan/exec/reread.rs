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

use super::feed::Feed;
use crate::plan::job::Job;

/// Whether the input is Parquet files or batches in memory. Other formats may come from a pipe.
pub fn is_possible(job: &Job) -> bool {
    needs_no_copy(job) || source(job).is_some_and(|source| source.is::<MemorySourceConfig>())
}

/// Whether a sort should rely on that from the start. The copy of a batch in memory shares its
/// buffers, and is kept while the pool has room.
pub fn needs_no_copy(job: &Job) -> bool {
    parquet_scan(job).is_some()
}

/// The whole input again, from its first row. It fails if a file is no longer the one that was
/// planned for, whose size gave the ranges to read.
pub async fn feeds(job: &Job, context: &Arc<TaskContext>) -> Result<Vec<Feed>> {
    let input = reset_plan_states(job.stock.input().clone())?;
    check_files(job, context).await?;
    let shared = Arc::new((job.clone(), context.clone()));
    // A file may also change while it is read, so the last feed to end looks again.
    let checked = |feed: Feed| {
        let shared = shared.clone();
        feed.ending_with(async move {
            match Arc::into_inner(shared) {
                Some((job, context)) => check_files(&job, &context).await,
                None => Ok(()),
            }
        })
    };
    Ok(Feed::all_of(&input, context)
        .into_iter()
        .map(checked)
        .collect())
}

async fn check_files(job: &Job, context: &TaskContext) -> Result<()> {
    let Some(scan) = parquet_scan(job) else {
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
    // A table format lists its files with no tags, and some stores quote a tag only in a header.
    let tags = planned.e_tag.as_ref().zip(now.e_tag.as_ref());
    let is_retagged = tags.is_some_and(|(old, new)| old.trim_matches('"') != new.trim_matches('"'));
    if now.size != planned.size || is_retagged {
        let file = &planned.location;
        return exec_err!("the GPU failed, and its input cannot be read again: {file} has changed");
    }
    Ok(())
}

fn parquet_scan(job: &Job) -> Option<&FileScanConfig> {
    let scan = source(job)?.downcast_ref::<FileScanConfig>()?;
    (scan.file_source().file_type() == "parquet").then_some(scan)
}

/// The source that the input only filters and projects. Partitions may share its files, so one
/// sort must read them all.
fn source(job: &Job) -> Option<&Arc<dyn DataSource>> {
    let mut plan = job.stock.input();
    while plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<RepartitionExec>() {
        plan = plan.children()[0];
    }
    let source = plan.downcast_ref().map(DataSourceExec::data_source);
    source.filter(|_| job.stock.sorts() == 1)
}
