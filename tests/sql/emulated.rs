//! A GPU that fails at each driver call, slow PCIe transfers, and queries that are cancelled.
//!
//! These steer the emulator. On a real GPU, leave them out with `--skip emulated`.

use std::env;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, StringViewArray};
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::execute_stream;
use datafusion_gpu_sort::device::{Device, DeviceSelector};
use datafusion_gpu_sort::engine::SortKey;
use datafusion_gpu_sort::table::{Table, TableSort};
use futures::TryStreamExt;
use libloading::Library;

use crate::harness::{
    Answer, MERGE, SHAPES, SORT, Session, batch, eventually, in_fresh_process,
    in_fresh_process_with, numbers,
};
use crate::oracle::{assert_equal, whole_rows};

pub struct Emulator(Library);

impl Emulator {
    pub fn load() -> Self {
        let root = env::var_os("ROCM_PATH").expect("this test needs emulator/run");
        // SAFETY: the library is the one that the crate loads as its driver.
        Self(unsafe { Library::new(Path::new(&root).join("lib/libamdhip64.so")) }.unwrap())
    }

    pub fn get(&self, name: &str) -> u64 {
        // SAFETY: every getter of the emulator has this signature.
        unsafe {
            self.0
                .get::<extern "C" fn() -> u64>(format!("emulator_{name}"))
        }
        .unwrap()()
    }

    pub fn set(&self, name: &str, value: u64) {
        // SAFETY: every setter of the emulator has this signature.
        unsafe { self.0.get::<extern "C" fn(u64)>(format!("emulator_{name}")) }.unwrap()(value);
    }

    /// How many calls a query makes on a device that has run it before and holds no memory.
    pub async fn calls_of(&self, session: &Session, sql: &str) -> u64 {
        session.on_gpu(sql).await;
        self.until_the_device_is_empty().await;
        let before = self.get("calls");
        session.on_gpu(sql).await;
        self.get("calls") - before
    }

    /// Runs a query in which this call fails. Returns the rows that came out, and how it ended.
    pub async fn run_failing(
        &self,
        session: &Session,
        sql: &str,
        call: u64,
    ) -> (Answer, Result<()>) {
        let query = session.ctx.sql(sql).await.unwrap();
        let plan = query.create_physical_plan().await.unwrap();
        self.until_the_device_is_empty().await;
        self.set("fail_call", call);
        let mut batches = vec![];
        let output = execute_stream(plan.clone(), session.ctx.task_ctx()).unwrap();
        let ended = output
            .map_ok(|batch| batches.push(batch))
            .try_collect()
            .await;
        self.set("fail_call", 0);
        (Answer::new(plan.as_ref(), batches), ended)
    }

    /// Recycled memory goes too, so that the next query calls the driver for each allocation.
    async fn until_the_device_is_empty(&self) {
        let device = Device::open(&DeviceSelector::Auto).unwrap();
        eventually(|| {
            device.release_cached_memory();
            self.get("device_bytes") == 0
        })
        .await;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Size {
    InMemory,
    Runs,
    Spilling,
}

fn session(size: Size) -> Session {
    let session = match size {
        Size::InMemory => Session::new(),
        Size::Runs => Session::new().small_device(),
        Size::Spilling => Session::starved(RuntimeEnvBuilder::new()).small_device(),
    };
    session.auto_from(1).table(numbers(8000))
}

/// Two sorts, with a frame that is searched for and a function that has none.
const WINDOWS: &str = "SELECT id, avg(k) OVER (PARTITION BY g ORDER BY k RANGE 5 PRECEDING),
    ntile(9) OVER (PARTITION BY g ORDER BY id) FROM t ORDER BY g, id";
const AGGREGATES: &str = "SELECT g, median(k), sum(k), array_agg(k ORDER BY id) FROM t GROUP BY g";

async fn fail_each_call(size: Size, sql: &str, step: usize) {
    let (emulator, mut session) = (Emulator::load(), session(size));
    let report = session.on_gpu(sql).await.report;
    assert_eq!(report.total("device_sorts") > 1, size != Size::InMemory);
    assert_eq!(report.total("spill_count") > 0, size == Size::Spilling);
    let rows = |answer: &Answer| {
        let mut rows = whole_rows(answer);
        if sql == AGGREGATES {
            rows.sort();
        }
        rows
    };
    let expected = rows(&session.stock(sql).await);
    let (calls, mut fallbacks) = (emulator.calls_of(&session, sql).await, 0);
    let streams = emulator.get("streams");
    for call in (1..=calls).step_by(step) {
        if size == Size::InMemory {
            // A new limit has a new budget, which no earlier refusal has made smaller.
            session = session.set("gpu_sort.device_memory_limit", format!("{}M", 100 + call));
        }
        let (answer, ended) = emulator.run_failing(&session, sql, call).await;
        match ended.map_err(|error| error.to_string()) {
            Ok(()) => assert_equal(&rows(&answer), &expected, &format!("call {call}")),
            Err(error) => {
                let some_returned = size != Size::InMemory && answer.rows() > 0;
                let is_named = error.contains("hip") || error.contains("device memory");
                assert!(is_named && some_returned, "call {call}: {error}");
            }
        }
        fallbacks += answer.report.fallback_reasons.len();
        session.until_nothing_is_held().await;
    }
    assert!(fallbacks > 0);
    session.agree(SORT).await;
    assert_eq!(emulator.get("streams"), streams);
    // An idle process hands its memory back by itself.
    eventually(|| emulator.get("device_bytes") == 0).await;
}

#[tokio::test]
async fn each_call_of_a_sort_in_memory_may_fail() {
    if in_fresh_process() {
        fail_each_call(Size::InMemory, SORT, 1).await;
    }
}

#[tokio::test]
async fn each_call_of_a_sort_in_runs_may_fail() {
    if in_fresh_process() {
        fail_each_call(Size::Runs, SORT, 1).await;
    }
}

#[tokio::test]
async fn each_call_of_a_spilling_sort_may_fail() {
    if in_fresh_process() {
        fail_each_call(Size::Spilling, SORT, 1).await;
    }
}

#[tokio::test]
async fn each_call_of_windows_and_aggregates_may_fail() {
    if in_fresh_process() {
        for sql in [WINDOWS, AGGREGATES] {
            fail_each_call(Size::InMemory, sql, 1).await;
        }
    }
}

#[tokio::test]
async fn calls_of_windows_and_aggregates_in_runs_may_fail() {
    if in_fresh_process() {
        for sql in [WINDOWS, AGGREGATES] {
            fail_each_call(Size::Runs, sql, 37).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_shape_goes_on_after_a_fault() {
    if in_fresh_process() {
        let emulator = Emulator::load();
        // Small chunks, so that the early faults come while the input is still being read.
        let session = Session::new()
            .auto_from(1)
            .set("gpu_sort.device_memory_limit", "8M");
        let session = session.table_and_sorted_copy(12_000);
        for sql in SHAPES {
            let (calls, mut cpu_rows) = (emulator.calls_of(&session, sql).await, 0);
            for call in [1, 2, 3, calls / 4, calls / 3] {
                emulator.set("fail_call", call);
                let answer = session.run(sql).await;
                session.check_order(sql, &answer).await;
                cpu_rows += answer.report.total("cpu_rows");
            }
            assert!(cpu_rows > 0, "{sql}");
        }
    }
}

#[tokio::test]
async fn after_a_fault_that_kills_the_gpu_queries_run_on_the_cpu() {
    if in_fresh_process() {
        let (emulator, session) = (Emulator::load(), session(Size::InMemory));
        let calls = emulator.calls_of(&session, SORT).await;
        emulator.set("fail_sticky", calls / 2);
        for _ in 0..2 {
            let answer = session.run(SORT).await;
            answer.assert_fell_back("hip");
            session.check_order(SORT, &answer).await;
        }
        let error = session.set("gpu_sort.mode", "require").error(SORT).await;
        assert!(
            error.contains("'require'") && error.contains("hip"),
            "{error}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_may_be_cancelled_in_any_phase() {
    if in_fresh_process() {
        let emulator = Emulator::load();
        let sorts = [Size::InMemory, Size::Runs, Size::Spilling].map(|size| (size, SORT, 8000));
        let others = [
            (Size::InMemory, WINDOWS, 8000),
            (Size::Runs, WINDOWS, 8000),
            (Size::Runs, AGGREGATES, 37),
        ];
        for (size, sql, rows) in sorts.into_iter().chain(others) {
            let session = session(size);
            let (calls, mut cancelled) = (emulator.calls_of(&session, sql).await, 0);
            for twentieth in 0..20 {
                let goal = emulator.get("calls") + calls * twentieth / 20;
                let reached = async {
                    while emulator.get("calls") <= goal {
                        tokio::time::sleep(Duration::ZERO).await;
                    }
                };
                tokio::select! {
                    answer = session.on_gpu(sql) => assert_eq!(answer.rows(), rows),
                    () = reached => cancelled += 1,
                }
                session.until_nothing_is_held().await;
                emulator.until_the_device_is_empty().await;
            }
            assert!(cancelled > 0);
            session.agree(SORT).await;
        }
    }
}

/// Fails calls of sorts of Parquet files. None may end a query that has returned no rows.
#[cfg(feature = "parquet")]
async fn fail_calls_over_parquet(session: Session) {
    let (emulator, folder) = (Emulator::load(), tempfile::tempdir().unwrap());
    let path = folder.path().to_str().unwrap();
    let mut session = session
        .auto_from(1)
        .set("gpu_sort.device_memory_limit", "8M")
        .set("datafusion.execution.batch_size", 1000)
        .set("datafusion.execution.soft_max_rows_per_output_file", 2000)
        .table(numbers(40_000));
    session
        .run(&format!("COPY t TO '{path}/' STORED AS PARQUET"))
        .await;
    session
        .ctx
        .register_parquet("p", path, Default::default())
        .await
        .unwrap();
    let queries = [
        "SELECT * FROM p WHERE k + g > 3 ORDER BY k, id",
        "SELECT * FROM p ORDER BY id LIMIT 10001",
        "SELECT *, lag(k) OVER (ORDER BY k, id) FROM p",
    ];
    for sql in queries {
        let expected = whole_rows(&session.stock(sql).await);
        let (calls, mut fallbacks) = (emulator.calls_of(&session, sql).await, 0);
        for call in (1..=calls).step_by(5) {
            session = session.set("gpu_sort.device_memory_limit", format!("{}K", 8192 + call));
            let (answer, ended) = emulator.run_failing(&session, sql, call).await;
            match ended {
                Ok(()) => assert_equal(&whole_rows(&answer), &expected, &format!("call {call}")),
                Err(error) => assert!(answer.rows() > 0, "call {call}: {error}"),
            }
            fallbacks += answer.report.fallback_reasons.len();
            session.until_nothing_is_held().await;
        }
        assert!(fallbacks > 0);
    }
}

#[cfg(feature = "parquet")]
#[tokio::test(flavor = "multi_thread")]
async fn parquet_is_read_again_after_a_fault() {
    if in_fresh_process() {
        fail_calls_over_parquet(Session::new()).await;
        fail_calls_over_parquet(Session::starved(RuntimeEnvBuilder::new())).await;
    }
}

#[cfg(feature = "parquet")]
#[tokio::test]
async fn a_file_that_was_replaced_is_not_read_again() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use arrow::datatypes::DataType::Int64;
    use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};

    const ROWS: usize = 40_000;
    if in_fresh_process() {
        let (emulator, folder) = (Emulator::load(), tempfile::tempdir().unwrap());
        let [path, longer] =
            ["rows.parquet", "longer.parquet"].map(|name| folder.path().join(name));
        let session = Session::new()
            .auto_from(1)
            .set("gpu_sort.device_memory_limit", "8M")
            .set("datafusion.optimizer.repartition_file_min_size", 1)
            .set("datafusion.execution.parquet.max_row_group_size", 1000)
            .table(numbers(2 * ROWS));
        for (file, rows) in [(&path, ROWS), (&longer, 2 * ROWS)] {
            let file = file.display();
            let copy = format!("COPY (SELECT * FROM t WHERE id < {rows}) TO '{file}'");
            session.stock(&copy).await;
        }
        let files = session
            .ctx
            .register_parquet("p", path.to_str().unwrap(), Default::default());
        files.await.unwrap();

        // Once the query has read the whole file, that is replaced and the GPU dies.
        let seen = AtomicUsize::new(0);
        let watch = Arc::new(move |values: &[ColumnarValue]| {
            let rows = values[0].to_array(1)?.len();
            if seen.fetch_add(rows, Relaxed) + rows == ROWS {
                std::fs::rename(&longer, &path)?;
                emulator.set("fail_sticky", 1);
            }
            Ok(values[0].clone())
        });
        let watch = create_udf("watch", vec![Int64], Int64, Volatility::Volatile, watch);
        session.ctx.register_udf(watch);
        let sql = "SELECT * FROM p WHERE watch(id) >= 0 ORDER BY k, id";
        let error = session.error(sql).await;
        assert!(error.contains("rows.parquet has changed"), "{error}");
    }
}

#[tokio::test]
async fn a_fallback_fits_a_pool_that_datafusion_fits() {
    if in_fresh_process() {
        let emulator = Emulator::load();
        let session = || {
            Session::with_pool(300_000)
                .auto_from(1)
                .set("datafusion.execution.batch_size", 250)
        };
        let sort = session()
            .set("datafusion.execution.target_partitions", 1)
            .set("datafusion.execution.sort_spill_reservation_bytes", 50_000)
            .table(vec![numbers(40_000).concat()]);
        // Nested columns stay on the host, so these rows come back from spill files.
        let nested = "SELECT *, struct(repeat('text', 60)) AS s FROM t ORDER BY k, id, s";
        // DataFusion's merge needs none of the memory that its sort sets aside.
        let merge = session().table_and_sorted_copy(3000);
        for (session, sql) in [(&sort, nested), (&merge, MERGE), (&sort, SORT)] {
            let expected = whole_rows(&session.stock(sql).await);
            let (calls, mut fallbacks) = (emulator.calls_of(session, sql).await, 0);
            for call in (1..=4).map(|fifth| calls * fifth / 5) {
                let (answer, ended) = emulator.run_failing(session, sql, call).await;
                match ended {
                    Ok(()) => assert_equal(&whole_rows(&answer), &expected, sql),
                    Err(error) => assert!(answer.rows() > 0, "{sql}, call {call}: {error}"),
                }
                fallbacks += answer.report.fallback_reasons.len();
            }
            assert!(fallbacks > 0, "{sql}");
        }
    }
}

#[tokio::test]
async fn a_fault_is_an_error_if_the_rows_can_be_had_no_more() {
    if in_fresh_process() {
        let (emulator, session) = (Emulator::load(), session(Size::Spilling));
        // A union is not read again.
        let sql = "SELECT * FROM (SELECT * FROM t UNION ALL SELECT * FROM t) ORDER BY k, id";
        let calls = emulator.calls_of(&session, sql).await;
        for call in (calls / 8..calls / 2).step_by(7) {
            if let (_, Err(error)) = emulator.run_failing(&session, sql, call).await {
                let error = error.to_string();
                assert!(
                    error.contains("no room for a copy") && error.contains("hip"),
                    "{error}"
                );
                return;
            }
        }
        panic!("no fault came while rows were only on the device");
    }
}

#[test]
fn no_copy_stays_queued_when_its_wait_fails() {
    if in_fresh_process() {
        let emulator = Emulator::load();
        let device = Device::open(&DeviceSelector::Auto).unwrap();
        let stream = device.stream().unwrap();
        let buffer = stream.upload(&[7u8; 100]).unwrap();
        emulator.set("fail_waits", 1);
        assert!(stream.download(&buffer).is_err());
        assert_eq!(emulator.get("queued_work"), 0);
        emulator.set("fail_waits", 1);
        assert!(stream.upload(&[7u8; 100]).is_err());
        assert_eq!(emulator.get("queued_work"), 0);
    }
}

#[tokio::test]
async fn slow_transfers_leave_a_wide_view_payload_to_datafusion() {
    if in_fresh_process_with(&[("EMULATOR_LINK", "1000000000")]) {
        let k: ArrayRef = Arc::new(Int64Array::from_iter_values((0..500).rev()));
        let text = (0..500).map(|n| format!("{n:0250}"));
        let text: ArrayRef = Arc::new(StringViewArray::from_iter_values(text));
        let rows = batch([("k", k), ("text", text)]);
        let session = Session::new().auto_from(1).table(vec![vec![rows.clone()]]);
        let wide = "SELECT * FROM t ORDER BY k";
        let answer = session.run(wide).await;
        answer.assert_fell_back("the link is too slow");
        session.check_order(wide, &answer).await;
        session.agree("SELECT k FROM t ORDER BY k").await;
        session
            .agree("SELECT k FROM t ORDER BY length(text) + k")
            .await;
        let in_memory = Table::try_new(rows.schema(), vec![rows]).unwrap();
        let mut sort = TableSort::by(vec![SortKey {
            column: 0,
            options: Default::default(),
        }]);
        sort.options.min_rows = Some(1);
        let reason = sort.rows(&in_memory).await.unwrap().fallback_reason;
        assert!(reason.unwrap().contains("the link is too slow"));
        session.set("gpu_sort.mode", "require").agree(wide).await;
    }
}
