//! The DataFusion sessions of a sort of files.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::prelude::{SessionConfig, SessionContext};

use super::builder::FileSort;
use super::memory::MemoryPlan;
use super::pool::SortPool;
use super::spill::SpillFolder;
use crate::GpuSortExt;

/// It lists files and reads their footers.
pub fn for_planning(sort: &FileSort) -> Result<SessionState> {
    let mut config = SessionConfig::new();
    config
        .options_mut()
        .execution
        .listing_table_ignore_subdirectory = false;
    let ctx = SessionContext::new_with_config(config);
    for (url, store) in &sort.stores {
        ctx.register_object_store(ListingTableUrl::parse(url)?.as_ref(), store.clone());
    }
    Ok(ctx.state())
}

/// The sort's session and the writer's context. Each has its own pool, so neither starves the other.
pub fn for_running(
    sort: &FileSort,
    planning: &RuntimeEnv,
    memory: &MemoryPlan,
    spills: &SpillFolder,
) -> Result<(SessionContext, TaskContext)> {
    let disk = DiskManagerBuilder::default()
        .with_mode(DiskManagerMode::Directories(vec![spills.path().into()]))
        .with_max_temp_directory_size(u64::MAX)
        .with_max_spill_merge_fan_in(memory.fan_in);
    let sorting = RuntimeEnvBuilder::from_runtime_env(planning)
        .with_disk_manager_builder(disk)
        .with_memory_pool(Arc::new(SortPool::new(memory.sort_bytes)))
        .build()?;
    let mut writing = sorting.clone();
    writing.memory_pool = Arc::new(GreedyMemoryPool::new(memory.limit));

    let config = SessionConfig::new()
        .with_target_partitions(memory.partitions)
        .with_batch_size(memory.batch_rows)
        .with_spill_compression(spills.compression(memory))
        .with_sort_spill_reservation_bytes(0)
        .with_option_extension(sort.options.clone());
    Ok((
        SessionContext::new_with_config_rt(config, sorting.into()).with_gpu_sort(),
        TaskContext::default().with_runtime(writing.into()),
    ))
}
