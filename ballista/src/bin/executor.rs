//! `ballista-executor`, with its sorts on the GPU.

use std::error::Error;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::config::LogRotationPolicy;
use ballista_core::object_store::{runtime_env_with_s3_support, session_config_with_s3_support};
use ballista_executor::config::Config;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::health::spawn_health_server;
use clap::Parser;
use datafusion::config::ExtensionOptions;
use datafusion_gpu_ballista::GpuEngine;
use datafusion_gpu_sort::engine::Gpu;
use datafusion_gpu_sort::{GpuSortOptions, Mode};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Parser)]
#[command(
    name = "datafusion-gpu-executor",
    version,
    about,
    args_override_self = true
)]
struct Args {
    /// A GPU setting, such as gpu_sort.mode=require. May be repeated.
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<String>,
    #[command(flatten)]
    stock: Config,
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(args: Args) -> Result<()> {
    let options = options(&args.settings)?;
    let health_address: SocketAddr =
        format!("{}:{}", args.stock.bind_host, args.stock.bind_health_port).parse()?;
    let mut config = ExecutorProcessConfig::try_from(args.stock)?;
    start_log(&config)?;
    open_gpu(&options).await?;

    let engine = GpuEngine::new(options, Duration::from_secs(config.client_ttl));
    config.override_execution_engine = Some(Arc::new(engine));
    config.override_config_producer = Some(Arc::new(session_config_with_s3_support));
    config.override_runtime_producer = Some(Arc::new(runtime_env_with_s3_support));
    let (_serving, stopped) = tokio::sync::oneshot::channel();
    spawn_health_server(health_address, config.health.clone(), stopped);
    Ok(start_executor_process(Arc::new(config)).await?)
}

fn options(settings: &[String]) -> Result<GpuSortOptions> {
    let mut options = GpuSortOptions::default();
    for setting in settings {
        let (name, value) = setting
            .strip_prefix("gpu_sort.")
            .and_then(|setting| setting.split_once('='))
            .ok_or_else(|| format!("--set takes gpu_sort.NAME=VALUE, not '{setting}'"))?;
        options
            .set(name, value)
            .map_err(|error| error.strip_backtrace())?;
    }
    Ok(options)
}

/// Opens the GPU before the first task, so that no task waits for it or uses the higher thresholds
/// of a GPU that has not started.
async fn open_gpu(options: &GpuSortOptions) -> Result<()> {
    if options.mode == Mode::Off {
        return Ok(());
    }
    match Gpu::open(&options.device).await {
        Ok(gpu) => log::info!("sorting on {} {}", gpu.info().id, gpu.info().name),
        Err(error) if options.mode == Mode::Require => {
            return Err(format!("gpu_sort.mode is 'require', but {error}").into());
        }
        Err(error) => log::warn!("sorting on the CPU: {error}"),
    }
    Ok(())
}

fn start_log(config: &ExecutorProcessConfig) -> Result<()> {
    let level = std::env::var(EnvFilter::DEFAULT_ENV);
    let log = tracing_subscriber::fmt()
        .with_env_filter(level.unwrap_or_else(|_| config.special_mod_log_level.clone()))
        .with_thread_names(config.print_thread_info)
        .with_thread_ids(config.print_thread_info)
        .with_ansi(false);
    let Some(folder) = &config.log_dir else {
        log.init();
        return Ok(());
    };
    let files = RollingFileAppender::builder()
        .filename_prefix(config.log_file_name_prefix())
        .rotation(match config.log_rotation_policy {
            LogRotationPolicy::Minutely => Rotation::MINUTELY,
            LogRotationPolicy::Hourly => Rotation::HOURLY,
            LogRotationPolicy::Daily => Rotation::DAILY,
            LogRotationPolicy::Never => Rotation::NEVER,
        });
    log.with_writer(files.build(folder)?).init();
    Ok(())
}
