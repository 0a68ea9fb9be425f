//! Sessions, tables and answers.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext, col};
use datafusion_gpu_sort::{GpuSortExt, SortReport};

pub use crate::process::{
    in_fresh_process, in_fresh_process_with, is_fresh_process, pass_in_new_process,
};

/// Sorts [`numbers`], with no ties.
pub const SORT: &str = "SELECT * FROM t ORDER BY k, id";

/// Merges the partitions of [`Session::table_and_sorted_copy`].
pub const MERGE: &str = "SELECT * FROM sorted ORDER BY id";

/// A query with one right order for each kind of work that the operator replaces.
pub const SHAPES: [&str; 12] = [
    SORT,
    "SELECT g FROM t ORDER BY k - g, id",
    "SELECT * FROM t ORDER BY k, id LIMIT 11000 OFFSET 5",
    "SELECT *, lag(k) OVER (ORDER BY k, id) FROM t",
    "SELECT *, rank() OVER (PARTITION BY g ORDER BY k, id) FROM t ORDER BY g, k, id",
    "SELECT sum(n * id) FROM (SELECT id, rank() OVER (PARTITION BY g ORDER BY k) AS n FROM t)",
    "SELECT sum(n * id) FROM (SELECT id, bit_or(k) OVER (PARTITION BY g ORDER BY k) AS n FROM t)",
    "SELECT id, sum(k) OVER (PARTITION BY g ORDER BY k RANGE 5 PRECEDING) FROM t ORDER BY id",
    "SELECT max(id) OVER (PARTITION BY k), ntile(9) OVER (PARTITION BY g ORDER BY id) FROM t ORDER BY id",
    "SELECT g, median(k), sum(k), array_agg(k ORDER BY id) FROM t GROUP BY g ORDER BY g",
    "SELECT DISTINCT ON (g) id FROM t ORDER BY g, k, id",
    MERGE,
];

/// The batches of each partition.
pub type Partitions = Vec<Vec<RecordBatch>>;

/// A session under `require`, unless a test sets another mode.
pub struct Session {
    pub ctx: SessionContext,
}

pub struct Answer {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    pub report: SortReport,
    pub plan: String,
}

impl Session {
    pub fn new() -> Self {
        Self::with_runtime(Arc::default())
    }

    pub fn with_runtime(runtime: Arc<RuntimeEnv>) -> Self {
        let config = SessionConfig::new().with_target_partitions(4);
        let ctx = SessionContext::new_with_config_rt(config, runtime).with_gpu_sort();
        Self { ctx }.set("gpu_sort.mode", "require")
    }

    /// A session whose operators share a pool of `bytes`, first come first served.
    pub fn with_pool(bytes: usize) -> Self {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0);
        Self::with_runtime(runtime.build_arc().unwrap())
    }

    pub fn set(self, key: &str, value: impl ToString) -> Self {
        let (state, value) = (self.ctx.state_ref(), value.to_string());
        state
            .write()
            .config_mut()
            .options_mut()
            .set(key, &value)
            .unwrap();
        self
    }

    /// `auto`, which takes an input of this size to the GPU.
    pub fn auto_from(self, min_rows: usize) -> Self {
        self.set("gpu_sort.mode", "auto")
            .set("gpu_sort.min_rows", min_rows)
    }

    /// A device that holds a few thousand rows of [`numbers`].
    pub fn small_device(self) -> Self {
        self.set("gpu_sort.device_memory_limit", "256K")
    }

    /// Waits until the pool is empty and every spill file is gone.
    pub async fn until_nothing_is_held(&self) {
        let runtime = self.ctx.runtime_env();
        let files = || runtime.disk_manager.spilling_progress().active_files_count;
        eventually(|| runtime.memory_pool.reserved() == 0 && files() == 0).await;
    }

    /// Registers the table `t`.
    pub fn table(self, partitions: Partitions) -> Self {
        let schema = partitions.iter().flatten().next().unwrap().schema();
        let table = MemTable::try_new(schema, partitions).unwrap();
        self.ctx.register_table("t", Arc::new(table)).unwrap();
        self
    }

    /// Registers [`numbers`] as `t`, and as `sorted`, whose partitions are known to be in order of `id`.
    pub fn table_and_sorted_copy(self, rows: usize) -> Self {
        let partitions = numbers(rows);
        let sorted = MemTable::try_new(partitions[0][0].schema(), partitions.clone()).unwrap();
        let sorted = sorted.with_sort_order(vec![vec![col("id").sort(true, false)]]);
        self.ctx.register_table("sorted", Arc::new(sorted)).unwrap();
        self.table(partitions)
    }

    /// Registers `t` with the single column `k`, a batch for each array.
    pub fn keys(self, batches: impl IntoIterator<Item = ArrayRef>) -> Self {
        self.table(vec![
            batches.into_iter().map(|k| batch([("k", k)])).collect(),
        ])
    }

    pub async fn try_run(&self, sql: &str) -> Result<Answer> {
        let plan = self.ctx.sql(sql).await?.create_physical_plan().await?;
        let batches = collect(plan.clone(), self.ctx.task_ctx()).await?;
        Ok(Answer::new(plan.as_ref(), batches))
    }

    pub async fn run(&self, sql: &str) -> Answer {
        self.try_run(sql)
            .await
            .unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    pub async fn error(&self, sql: &str) -> String {
        self.try_run(sql)
            .await
            .err()
            .expect("the query should fail")
            .to_string()
    }

    /// Runs the query, and proves that the GPU did its sorting.
    pub async fn on_gpu(&self, sql: &str) -> Answer {
        let answer = self.run(sql).await;
        assert!(answer.report.gpu_sorts > 0, "{}", answer.plan);
        assert_eq!(answer.report.total("cpu_rows"), 0, "{}", answer.plan);
        answer
    }

    /// DataFusion's own answer.
    pub async fn stock(&self, sql: &str) -> Answer {
        let ctx = SessionContext::new_with_state(self.ctx.state());
        let answer = Self { ctx }.set("gpu_sort.mode", "off").run(sql).await;
        assert!(!answer.plan.contains("GpuSortExec"));
        answer
    }

    pub async fn explain(&self, sql: &str) -> String {
        let query = self.ctx.sql(sql).await.unwrap();
        let plan = query.create_physical_plan().await.unwrap();
        displayable(plan.as_ref()).indent(false).to_string()
    }
}

impl Answer {
    pub fn new(plan: &dyn ExecutionPlan, batches: Vec<RecordBatch>) -> Self {
        Self {
            schema: plan.schema(),
            batches,
            report: SortReport::of(plan),
            plan: displayable(plan).indent(false).to_string(),
        }
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn column(&self, index: usize) -> ArrayRef {
        concat_batches(&self.schema, &self.batches)
            .unwrap()
            .column(index)
            .clone()
    }

    /// Input rows sorted by the GPU and by DataFusion's operators.
    pub fn gpu_and_cpu_rows(&self) -> (usize, usize) {
        (self.report.total("gpu_rows"), self.report.total("cpu_rows"))
    }

    pub fn assert_fell_back(&self, reason: &str) {
        let mut reasons = self.report.fallback_reasons.iter();
        assert!(reasons.any(|given| given.contains(reason)), "{}", self.plan);
        assert!(self.plan.contains(reason), "{}", self.plan);
    }
}

pub fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    let nullable = columns
        .into_iter()
        .map(|(name, column)| (name, column, true));
    RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
}

/// Four partitions of a group `g` of 37, a scattered `k` with ties, and a unique `id`.
pub fn numbers(rows: usize) -> Partitions {
    let ids: Vec<i64> = (0..rows as i64).collect();
    let mut partitions = vec![vec![]; 4];
    for (index, ids) in ids.chunks(250).enumerate() {
        let column = |of: fn(i64) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(ids.iter().copied().map(of)))
        };
        partitions[index % 4].push(batch([
            ("g", column(|id| id * 7919 % 10_007 % 37)),
            ("k", column(|id| id * 104_729 % 9973 % 101)),
            ("id", column(|id| id)),
        ]));
    }
    partitions
}

/// Waits for work that was cancelled on other threads to wind down.
pub async fn eventually(condition: impl Fn() -> bool) {
    let met = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), met)
        .await
        .expect("it never happened");
}

/// The rows of [`numbers`] in a single batch.
pub fn one_batch(rows: usize) -> RecordBatch {
    let batches = numbers(rows).concat();
    concat_batches(&batches[0].schema(), &batches).unwrap()
}
