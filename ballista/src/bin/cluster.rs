//! Ballista's scheduler and some GPU executors, on loopback.

use std::error::Error;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::object_store::{session_config_with_s3_support, session_state_with_s3_support};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{Config, SchedulerConfig};
use ballista_scheduler::scheduler_process::start_server;
use clap::Parser;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
const LOG_LEVEL: &str = "warn,datafusion_gpu=info";
/// As in `ballista-scheduler`: planning recurses deeply.
const STACK_BYTES: usize = 32 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Runs a Ballista scheduler and GPU executors on loopback, until Ctrl-C.
#[derive(Parser)]
#[command(name = "datafusion-gpu-cluster", version)]
struct Args {
    /// The scheduler's port.
    #[arg(long, default_value_t = 50050)]
    port: u16,
    /// How many executors to start.
    #[arg(long, default_value_t = 2)]
    executors: usize,
    /// After this long without a heartbeat, an executor's work goes to the others.
    #[arg(long, default_value_t = 30)]
    executor_timeout_seconds: u64,
    /// More flags for each executor, such as --set gpu_sort.mode=require.
    #[arg(last = true)]
    executor_flags: Vec<String>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| LOG_LEVEL.into());
    let log = tracing_subscriber::fmt().with_env_filter(level);
    log.with_ansi(false).init();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build();
    match runtime
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(run(&args)))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(args: &Args) -> Result<()> {
    let (mut interrupt, mut terminate, mut hang_up) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    );
    // Or else the executors would join whatever is listening there.
    TcpListener::bind((HOST, args.port))
        .map_err(|error| format!("cannot listen on port {}: {error}", args.port))?;
    let work = tempfile::tempdir()?;
    let mut executors = vec![];
    let outcome = tokio::select! {
        failed = schedule(args) => failed,
        failed = start_executors(args, work.path(), &mut executors) => failed,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = hang_up.recv() => Ok(()),
    };
    for mut executor in executors {
        executor.kill().await.ok();
    }
    outcome
}

async fn schedule(args: &Args) -> Result<()> {
    let config = Config::parse_from([
        "ballista-scheduler".into(),
        format!("--bind-host={HOST}"),
        format!("--external-host={HOST}"),
        format!("--bind-port={}", args.port),
        format!(
            "--executor-timeout-seconds={}",
            args.executor_timeout_seconds
        ),
        "--expire-dead-executor-interval-seconds=1".into(),
    ]);
    let config = SchedulerConfig::try_from(config)?
        .with_override_config_producer(Arc::new(session_config_with_s3_support))
        .with_override_session_builder(Arc::new(session_state_with_s3_support));
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let address = SocketAddr::from((HOST, args.port));
    Ok(start_server(cluster, address, Arc::new(config)).await?)
}

/// Starts them one by one, so that no two choose the same ports. It returns only if one fails to.
async fn start_executors(args: &Args, work: &Path, executors: &mut Vec<Child>) -> Result<()> {
    while TcpStream::connect((HOST, args.port)).await.is_err() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    for number in 0..args.executors {
        let (executor, health_port) = start_executor(args, &work.join(number.to_string()))?;
        let executor = executors.push_mut(executor);
        while !is_ready(health_port).await.unwrap_or(false) {
            if let Some(status) = executor.try_wait()? {
                return Err(format!("an executor did not start ({status})").into());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        println!(
            "Executor {number} is process {}",
            executor.id().unwrap_or_default()
        );
    }
    println!("Ready at df://{HOST}:{}", args.port);
    std::future::pending().await
}

/// Also returns the port of its health server.
fn start_executor(args: &Args, work: &Path) -> Result<(Child, u16)> {
    std::fs::create_dir(work)?;
    let [data_port, grpc_port, health_port] = free_ports()?;
    let heartbeat = args.executor_timeout_seconds.div_ceil(10);
    let program = std::env::current_exe()?.with_file_name("datafusion-gpu-executor");
    let executor = Command::new(&program)
        .args([
            format!("--scheduler-host={HOST}"),
            format!("--scheduler-port={}", args.port),
            format!("--bind-host={HOST}"),
            format!("--external-host={HOST}"),
            format!("--bind-port={data_port}"),
            format!("--bind-grpc-port={grpc_port}"),
            format!("--bind-health-port={health_port}"),
            format!("--executor-heartbeat-interval-seconds={heartbeat}"),
            format!("--log-level-setting={LOG_LEVEL}"),
            // Each would otherwise count on 70% of the machine.
            format!("--memory-pool-fraction={}", 0.7 / args.executors as f64),
        ])
        .arg("--work-dir")
        .arg(work)
        .args(&args.executor_flags)
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("cannot run {}: {error}", program.display()))?;
    Ok((executor, health_port))
}

fn free_ports() -> std::io::Result<[u16; 3]> {
    let bind = || TcpListener::bind((HOST, 0));
    let [a, b, c] = [bind()?, bind()?, bind()?];
    Ok([a.local_addr()?, b.local_addr()?, c.local_addr()?].map(|address| address.port()))
}

/// Whether the scheduler has had the executor's first heartbeat.
async fn is_ready(health_port: u16) -> std::io::Result<bool> {
    let mut server = TcpStream::connect((HOST, health_port)).await?;
    server.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
    let mut answer = String::new();
    server.read_to_string(&mut answer).await?;
    Ok(answer.split(' ').nth(1) == Some("200"))
}
