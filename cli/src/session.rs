//! The shell's session: `datafusion-cli`'s, with GPU sorting.

use std::env;
use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::catalog::TableFunctionImpl;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryPool, TrackConsumersPool,
};
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cli::catalog::DynamicObjectStoreCatalog;
use datafusion_cli::functions::{
    ListFilesCacheFunc, MetadataCacheFunc, ParquetMetadataFunc, StatisticsCacheFunc,
};
use datafusion_cli::object_storage::StdinCarriesCommands;
use datafusion_cli::pool_type::PoolType;
use datafusion_gpu_sort::GpuSortExt;
use datafusion_gpu_sort::readers::with_file_readers;

use crate::args::Args;
use crate::progress::{self, Until};
use crate::{print, stdin};

/// Where the shell differs from the library, unless the environment says otherwise.
const SHELL_DEFAULTS: [(&str, &str); 2] = [
    ("datafusion.explain.format", "tree"),
    ("datafusion.format.null", "NULL"),
];

pub async fn open(args: &Args, stores: Arc<dyn ObjectStoreRegistry>) -> Result<SessionContext> {
    let mut ctx = SessionContext::new_with_config_rt(config(args)?, runtime(args, stores)?);
    if !args.quiet {
        ctx = progress::show(ctx, progress_end(args));
    }
    let ctx = ctx.with_gpu_sort();
    stdin::register(&ctx);
    let ctx = with_file_readers(ctx)?;
    ctx.refresh_catalogs().await?;
    let catalogs = ctx.state().catalog_list().clone();
    let catalogs = DynamicObjectStoreCatalog::new(catalogs, ctx.state_weak_ref());
    ctx.register_catalog_list(Arc::new(catalogs));

    let caches = || ctx.runtime_env().cache_manager.clone();
    let functions: [(_, Arc<dyn TableFunctionImpl>); 4] = [
        ("parquet_metadata", Arc::new(ParquetMetadataFunc {})),
        ("metadata_cache", Arc::new(MetadataCacheFunc::new(caches()))),
        (
            "statistics_cache",
            Arc::new(StatisticsCacheFunc::new(caches())),
        ),
        (
            "list_files_cache",
            Arc::new(ListFilesCacheFunc::new(caches())),
        ),
    ];
    for (name, function) in functions {
        ctx.register_udtf(name, function);
    }
    Ok(ctx)
}

fn progress_end(args: &Args) -> Until {
    let is_to_file = std::path::Path::new("/dev/stdout").is_file();
    match print::streams(args.format) && !args.prompts() && !is_to_file {
        true => Until::FirstRow,
        false => Until::LastRow,
    }
}

fn config(args: &Args) -> Result<SessionConfig> {
    let mut config = SessionConfig::from_env()?.with_information_schema(true);
    for (key, value) in SHELL_DEFAULTS {
        if env::var_os(key.to_uppercase().replace('.', "_")).is_none() {
            config.options_mut().set(key, value)?;
        }
    }
    if let Some(rows) = args.batch_size {
        config = config.with_batch_size(rows.get());
    }
    if args.statements_on_stdin() {
        config.set_extension(Arc::new(StdinCarriesCommands));
    }
    Ok(config)
}

fn runtime(args: &Args, stores: Arc<dyn ObjectStoreRegistry>) -> Result<Arc<RuntimeEnv>> {
    // A cached listing never expires, and would hide the files that are written after it.
    let mut runtime = RuntimeEnvBuilder::new()
        .with_object_store_registry(stores)
        .with_object_list_cache_limit(0);
    if let Some(bytes) = args.memory_limit {
        runtime = runtime.with_memory_pool(match args.mem_pool_type {
            PoolType::Greedy => tracked(GreedyMemoryPool::new(bytes), args),
            PoolType::Fair => tracked(FairSpillPool::new(bytes), args),
        });
    }
    if let Some(bytes) = args.disk_limit {
        runtime = runtime.with_max_temp_directory_size(bytes as u64);
    }
    runtime.build_arc()
}

fn tracked(pool: impl MemoryPool + 'static, args: &Args) -> Arc<dyn MemoryPool> {
    match NonZeroUsize::new(args.top_memory_consumers) {
        Some(top) => Arc::new(TrackConsumersPool::new(pool, top)),
        None => Arc::new(pool),
    }
}
