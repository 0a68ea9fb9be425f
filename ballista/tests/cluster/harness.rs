//! A scheduler and executors in processes of their own, and a table for them to sort.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use ballista::prelude::{SessionConfigExt, SessionContextExt};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use tempfile::TempDir;

pub const ROWS: usize = 80_000;
pub const EXECUTOR: &str = env!("CARGO_BIN_EXE_datafusion-gpu-executor");
const FILES: usize = 4;
/// Turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A process whose output is read by the line. Dropping it asks it to end.
pub struct Process {
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                println!("{line}");
                sender.send(line).ok();
            }
        });
        Self { child, lines }
    }

    /// Waits for a line that holds `text`, and returns what follows that.
    fn wait_for(&self, text: &str) -> String {
        loop {
            let line = self.lines.recv_timeout(PATIENCE).expect(text);
            if let Some((_, rest)) = line.split_once(text) {
                return rest.into();
            }
        }
    }
}

/// Kills the first of `processes` to print `text`.
pub fn kill_first_to_say(processes: &mut [Process], text: &str) {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        for process in &mut *processes {
            if process.lines.try_iter().any(|line| line.contains(text)) {
                return process.child.kill().unwrap();
            }
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    panic!("no process said {text}");
}

impl Drop for Process {
    fn drop(&mut self) {
        signal("TERM", &self.child.id().to_string());
        self.child.wait().ok();
    }
}

/// Whether the process was there to be signalled.
pub fn signal(name: &str, process: &str) -> bool {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"kill -s "$0" "$1""#, name, process]);
    shell.output().unwrap().status.success()
}

pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

pub struct Cluster {
    _launcher: Process,
    /// The processes that the launcher started.
    pub executors: Vec<String>,
    pub client: SessionContext,
    stock: SessionContext,
    port: u16,
    folder: TempDir,
}

impl Cluster {
    /// Starts `executors` of them with these flags. The table is `t(k, g, s, id)`.
    pub async fn start(executors: usize, flags: &[&str]) -> Self {
        let port = free_port();
        let launcher = Process::start(
            Command::new(env!("CARGO_BIN_EXE_datafusion-gpu-cluster"))
                .arg(format!("--port={port}"))
                .arg(format!("--executors={executors}"))
                .args(["--executor-timeout-seconds=10", "--", "--vcores=2"])
                .args(flags),
        );
        let executors = (0..executors).map(|_| launcher.wait_for(" is process "));
        let executors = executors.collect();
        let url = launcher.wait_for("Ready at ");

        let config = SessionConfig::new_with_ballista().with_target_partitions(FILES);
        let state = SessionStateBuilder::new_with_default_features().with_config(config);
        let client = SessionContext::remote_with_state(&url, state.build());
        let cluster = Self {
            _launcher: launcher,
            executors,
            client: client.await.unwrap(),
            stock: SessionContext::new_with_config(SessionConfig::new().set_bool(
                "datafusion.execution.parquet.schema_force_view_types",
                false,
            )),
            port,
            folder: tempfile::tempdir().unwrap(),
        };
        cluster
            .create_table(&cluster.folder.path().join("t"))
            .await
            .unwrap();
        cluster
    }

    /// Adds an executor that logs each task's plan as it starts and as it ends.
    pub fn join(&self, setting: &str) -> Process {
        let executor = Process::start(
            Command::new(EXECUTOR)
                .args(["--scheduler-host=127.0.0.1", "--bind-host=127.0.0.1"])
                .args([
                    "--external-host=127.0.0.1",
                    "--bind-health-port=0",
                    "--vcores=2",
                ])
                .arg(format!("--scheduler-port={}", self.port))
                .arg(format!("--bind-port={}", free_port()))
                .arg(format!("--bind-grpc-port={}", free_port()))
                .args([
                    "--executor-heartbeat-interval-seconds=1",
                    "--set",
                    setting,
                    "--work-dir",
                ])
                .arg(tempfile::tempdir_in(&self.folder).unwrap().keep())
                .env("RUST_LOG", "info,ballista_executor::execution_engine=debug"),
        );
        executor.wait_for("Starting the task runner pool");
        executor
    }

    async fn create_table(&self, folder: &Path) -> Result<()> {
        for file in 0..FILES {
            let (start, end) = (file * ROWS / FILES, (file + 1) * ROWS / FILES);
            let rows = format!(
                "SELECT nullif(value * 7919 % 50021, 7) AS k, value * 31 % 997 AS g, \
                 arrow_cast(md5(CAST(value AS TEXT)), 'Utf8') AS s, value AS id \
                 FROM range({start}, {end})"
            );
            let path = format!("{}/{file}.parquet", folder.display());
            let rows = self.stock.sql(&rows).await?;
            rows.write_parquet(&path, Default::default(), None).await?;
        }
        let folder = format!("{}/", folder.display());
        self.stock
            .register_parquet("t", &folder, Default::default())
            .await?;
        self.client
            .register_parquet("t", &folder, Default::default())
            .await
    }

    /// Chooses between the scheduler's two planners, which make different stages.
    pub async fn plan_adaptively(&self, adaptive: bool) {
        let set = format!("SET ballista.planner.adaptive.enabled = {adaptive}");
        self.client.sql(&set).await.unwrap();
    }

    /// What DataFusion answers by itself.
    pub async fn expected(&self, query: &str) -> RecordBatch {
        answer(&self.stock, query).await.unwrap()
    }

    pub async fn assert_matches_stock(&self, query: &str) {
        let (found, expected) = (
            answer(&self.client, query).await.unwrap(),
            self.expected(query).await,
        );
        assert!(expected.num_rows() > 0);
        assert!(found.columns() == expected.columns(), "{query}");
    }

    /// The text of `EXPLAIN ANALYZE`.
    pub async fn analyze(&self, query: &str) -> String {
        let plan = answer(&self.client, &format!("EXPLAIN ANALYZE {query}"))
            .await
            .unwrap();
        let plan = plan.column(1).as_string::<i32>().value(0);
        println!("{plan}");
        plan.into()
    }

    /// The `gpu_rows` that `EXPLAIN ANALYZE` shows for all operators of one kind.
    pub async fn gpu_rows<const N: usize>(&self, query: &str, operators: [&str; N]) -> [usize; N] {
        let plan = self.analyze(query).await;
        operators.map(|operator| {
            let lines = plan.lines().filter(|line| line.contains(operator));
            lines
                .filter_map(|line| Some(count(line.split_once("gpu_rows=")?.1)))
                .sum()
        })
    }
}

/// Reads a leading number such as `120.0 K`.
fn count(text: &str) -> usize {
    let text = text.split([',', ']']).next().unwrap();
    match text.strip_suffix(" K") {
        Some(thousands) => (thousands.parse::<f64>().unwrap() * 1e3) as usize,
        None => text.parse().unwrap(),
    }
}

pub async fn answer(ctx: &SessionContext, query: &str) -> Result<RecordBatch> {
    let frame = ctx.sql(query).await?;
    let schema = frame.schema().inner().clone();
    let batches = tokio::time::timeout(PATIENCE, frame.collect())
        .await
        .expect(query)?;
    let schema = batches.first().map_or(schema, RecordBatch::schema);
    Ok(concat_batches(&schema, &batches)?)
}
