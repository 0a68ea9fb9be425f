//! Inputs that are larger than the device or the memory pool, and queries that compete for them.

use std::process::Command;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use arrow::util::pretty::pretty_format_batches;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::datasource::MemTable;
use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::collect;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion_gpu_sort::SortReport;
use futures::{FutureExt, StreamExt, stream};

use crate::harness::{Answer, SHAPES, SORT, Session, eventually, in_fresh_process, numbers};

#[tokio::test(flavor = "multi_thread")]
async fn every_shape_sorts_in_runs_on_a_small_device() {
    let session = Session::new().small_device().table_and_sorted_copy(12_000);
    for sql in SHAPES {
        let answer = session.agree(sql).await;
        assert!(
            answer.report.total("device_sorts") > answer.report.gpu_sorts,
            "{sql}"
        );
        assert_eq!(answer.report.total("spill_count"), 0);
    }
    session
        .run(SHAPES[3])
        .await
        .assert_fell_back("the GPU only sorts it");
}

#[tokio::test]
async fn every_shape_spills_under_a_small_pool() {
    let session = Session::starved(RuntimeEnvBuilder::new()).small_device();
    let session = session.table_and_sorted_copy(12_000);
    for sql in [&SHAPES[..2], &SHAPES[3..]].concat() {
        let report = session.agree(sql).await.report;
        assert!(
            report.total("spill_count") > 0 && report.total("spilled_rows") > 0,
            "{sql}"
        );
        session.until_nothing_is_held().await;
    }
}

#[tokio::test]
async fn a_window_in_a_kept_partitioning_can_be_larger_than_the_device() {
    let sql = "SELECT g, sum(n * id) FROM (
        SELECT *, rank() OVER (PARTITION BY g ORDER BY k) AS n FROM t) GROUP BY g ORDER BY g";
    let answer = Session::new()
        .small_device()
        .table(numbers(40_000))
        .agree(sql)
        .await;
    assert!(
        answer.plan.contains("window=[rank], partitions=preserved"),
        "{}",
        answer.plan
    );
    assert_eq!(answer.report.fallback_reasons, [""; 0]);
}

#[tokio::test]
async fn spill_files_follow_the_compression_setting() {
    let mut sizes = vec![];
    for compression in ["uncompressed", "zstd"] {
        let session = Session::starved(RuntimeEnvBuilder::new()).small_device();
        let session = session.set("datafusion.execution.spill_compression", compression);
        sizes.push(
            session
                .table(numbers(12_000))
                .agree(SORT)
                .await
                .report
                .total("spilled_bytes"),
        );
    }
    assert!(sizes[1] < sizes[0] / 2, "{sizes:?}");
}

#[tokio::test]
async fn a_full_or_missing_disk_is_a_clear_error() {
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    for (runtime, cause) in [
        (
            RuntimeEnvBuilder::new().with_max_temp_directory_size(50_000),
            "max_temp_directory_size",
        ),
        (
            RuntimeEnvBuilder::new().with_disk_manager_builder(no_disk),
            "DiskManager is disabled",
        ),
    ] {
        let session = Session::starved(runtime)
            .small_device()
            .table(numbers(12_000));
        let error = session.try_run(SORT).await.err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
        // Of the same kinds as DataFusion's own: a write that fails is an I/O error.
        let exhausted = matches!(error.find_root(), DataFusionError::ResourcesExhausted(_));
        assert_eq!(exhausted, cause.contains("disabled"), "{error:?}");
        session.until_nothing_is_held().await;
    }
}

#[tokio::test]
async fn no_size_fails_where_a_larger_one_passes() {
    for rows in (1..=12).map(|step| step * 2000) {
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_limit(32_000, 1.0)
            .build_arc();
        let session = Session::with_runtime(runtime.unwrap())
            .auto_from(1)
            .small_device();
        let answer = session.table(numbers(rows)).on_gpu(SORT).await;
        Session::new()
            .table(numbers(rows))
            .check_order(SORT, &answer)
            .await;
    }
}

#[tokio::test]
async fn a_large_limit_needs_memory_for_its_rows_and_not_for_the_input() {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(4 << 20, 1.0)
        .build_arc();
    let session = Session::with_runtime(runtime.unwrap())
        .auto_from(1)
        .table(numbers(1_500_000));
    let sql = format!("{SORT} LIMIT 10001");
    let answer = session.on_gpu(&sql).await;
    assert_eq!(answer.report.total("spill_count"), 0);
    let uploaded = answer.report.total("upload_bytes");
    assert!(uploaded < 1_500_000 * 24 / 2, "{uploaded}");
    Session::new()
        .table(numbers(1_500_000))
        .check_order(&sql, &answer)
        .await;
}

/// Rows that come only once most of a 4 MB pool is reserved.
#[derive(Debug)]
struct Late(Vec<RecordBatch>);

impl PartitionStream for Late {
    fn schema(&self) -> &SchemaRef {
        self.0[0].schema_ref()
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter(self.0.clone()).map(Ok);
        let is_full = eventually(move || context.memory_pool().reserved() > 3_000_000);
        let batches = is_full.map(|()| batches).flatten_stream();
        Box::pin(RecordBatchStreamAdapter::new(
            self.schema().clone(),
            batches,
        ))
    }
}

#[tokio::test]
async fn host_copies_give_way_to_a_join_that_cannot_spill() {
    let rows = "(SELECT * FROM t UNION ALL SELECT a.* FROM late a JOIN t b ON a.id = b.id)";
    // The copies of `t` take 3 to 4 MB, and the join needs 2 MB.
    for (count, sql) in [
        (
            165_000,
            format!("SELECT g, first_value(k ORDER BY k) FROM {rows} GROUP BY g"),
        ),
        (110_000, format!("SELECT * FROM {rows} ORDER BY k, id")),
        // Lists stay on the host, so these go to the disk.
        (
            70_000,
            format!("SELECT *, [k] AS list FROM {rows} ORDER BY k, id, list"),
        ),
    ] {
        let prepare = |session: Session| {
            session
                .set("datafusion.execution.target_partitions", 1)
                .set("datafusion.optimizer.join_reordering", false)
                .set("gpu_sort.device_memory_limit", "32M")
                .table(vec![numbers(count).concat()])
        };
        let (session, oracle) = (
            prepare(Session::with_pool(4_000_000)),
            prepare(Session::new()),
        );
        let late = numbers(40_000).concat();
        let schema = late[0].schema();
        let at_once = MemTable::try_new(schema.clone(), vec![late.clone()]).unwrap();
        oracle
            .ctx
            .register_table("late", Arc::new(at_once))
            .unwrap();
        let late = StreamingTable::try_new(schema, vec![Arc::new(Late(late))]).unwrap();
        session.ctx.register_table("late", Arc::new(late)).unwrap();

        let answer = session.on_gpu(&sql).await;
        oracle.check_rows(&sql, &answer).await;
        session.until_nothing_is_held().await;
    }
}

#[tokio::test]
async fn rows_that_datafusion_streams_are_not_held_beside_a_join() {
    let sql = "SELECT g, first_value(k ORDER BY k) FROM t GROUP BY g
        UNION ALL SELECT a.g, b.k FROM t a JOIN t b ON a.id = b.id";
    let prepare = |session: Session| session.auto_from(1).table(numbers(2000));
    prepare(Session::new()).on_gpu(sql).await;
    let session = prepare(Session::with_pool(4_000_000));
    let answer = session.run(sql).await;
    answer.assert_fell_back("a join beside this sort cannot spill");
    session.check_rows(sql, &answer).await;
}

#[tokio::test]
async fn a_fair_pool_gives_the_share_of_the_sorts_that_are_replaced() {
    // 288 kB of rows fit four shares of five, and not one of two.
    let pool: Arc<dyn MemoryPool> = Arc::new(FairSpillPool::new(500_000));
    let _rival = MemoryConsumer::new("rival")
        .with_can_spill(true)
        .register(&pool);
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc();
    let session = Session::with_runtime(runtime.unwrap())
        .auto_from(12_001)
        .table(numbers(12_000));
    let query = session.ctx.sql(SORT).await.unwrap();
    let plan = query.create_physical_plan().await.unwrap();
    // Only the decision matters. DataFusion's own sort needs a larger pool.
    collect(plan.clone(), session.ctx.task_ctx()).await.ok();
    let report = SortReport::of(plan.as_ref());
    assert_eq!(report.fallback_reasons, ["fewer than 12001 rows"]);
    let reason = datafusion_gpu_sort::CpuReason::FewRows { min_rows: 12_001 };
    assert_eq!(report.cpu_reasons, [reason]);
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_do_not_spill_in_a_fair_pool_that_fits_datafusions_sorts() {
    const ROWS: usize = 40_000;
    // Many runs, and two that come down while all the input is still held.
    for device in ["512K", "2M"] {
        let pool = Arc::new(FairSpillPool::new(2 * 24 * ROWS));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc();
        let session =
            Session::with_runtime(runtime.unwrap()).set("gpu_sort.device_memory_limit", device);
        let answer = session.table(numbers(ROWS)).on_gpu(SORT).await;
        assert!(answer.report.total("device_sorts") > 1);
        assert_eq!(answer.report.total("spill_count"), 0, "{device}");
        let unlimited = Session::new().table(numbers(ROWS));
        unlimited.check_order(SORT, &answer).await;
    }
}

#[tokio::test]
async fn dictionaries_views_and_nested_columns_come_back_from_spill_files() {
    let session = Session::starved(RuntimeEnvBuilder::new()).small_device();
    let session = session.table(numbers(6000));
    for key in ["code", "text", "list"] {
        let sql = format!(
            "SELECT arrow_cast(concat('code ', k + id / 250 * 101), 'Dictionary(Int8, Utf8)') AS code,
                arrow_cast(concat('a text that no view holds ', k * g), 'Utf8View') AS text,
                [arrow_cast(concat('an item that no view holds ', g), 'Utf8View'), NULL] AS list,
                id
            FROM t ORDER BY {key}, id"
        );
        let answer = session.on_gpu(&sql).await;
        assert!(answer.report.total("spill_count") > 1);
        // DataFusion's own sort overflows the dictionary's keys.
        let expected = session.stock(&sql.replace("Int8", "Int32")).await;
        assert_eq!(decoded(&answer), decoded(&expected), "{key}");
    }
}

fn decoded(answer: &Answer) -> String {
    pretty_format_batches(&answer.batches).unwrap().to_string()
}

/// The cut that keeps 32-bit offsets from overflowing follows the device's size, up to 40 MiB.
#[tokio::test]
async fn long_strings_come_out_in_batches_that_are_cut_by_bytes() {
    let text = |n: usize| format!("{n:03}").repeat(10_000);
    let texts = StringArray::from_iter_values((0..300).map(|n| text(n * 7 % 300)));
    let texts: ArrayRef = Arc::new(texts);
    for (device, limit, rows) in [("64M", "", 300), ("4M", "", 300), ("4M", "LIMIT 4", 4)] {
        let session = Session::new().set("gpu_sort.device_memory_limit", device);
        let sql = format!("SELECT k FROM t ORDER BY k {limit}");
        let answer = session.keys([texts.clone()]).on_gpu(&sql).await;
        let expected = StringArray::from_iter_values((0..rows).map(text));
        assert!(answer.column(0).as_ref() == &expected);
        for batch in &answer.batches {
            assert!(batch.column(0).as_string::<i32>().values().len() <= 2 << 20);
        }
    }
}

#[tokio::test]
async fn two_distinct_keys_do_not_defeat_the_merge() {
    let session = Session::new().small_device().table(numbers(30_000));
    let sql = "SELECT k % 2 AS parity, id FROM t ORDER BY parity";
    let answer = session.on_gpu(sql).await;
    assert!(answer.report.total("device_sorts") > 2);
    assert_eq!(&answer.column(0), &session.stock(sql).await.column(0));
    session.check_rows(sql, &answer).await;
}

#[tokio::test]
async fn many_spills_need_few_open_files() {
    if in_fresh_process() {
        let limit = ["--pid", &std::process::id().to_string(), "--nofile=128"];
        assert!(
            Command::new("prlimit")
                .args(limit)
                .status()
                .unwrap()
                .success()
        );
        let session = Session::starved(RuntimeEnvBuilder::new()).small_device();
        let answer = session.table(numbers(300_000)).agree(SORT).await;
        // A run has at most 3,800 rows, and a file that is being read takes two descriptors.
        let files = answer.report.total("spill_count");
        assert!(2 * files > 128, "{files}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn thirty_two_queries_share_a_small_device() {
    let session = Session::new().set("gpu_sort.device_memory_limit", "1M");
    let session = session.set("datafusion.optimizer.prefer_hash_join", false);
    let session = Arc::new(session.table_and_sorted_copy(6000));
    let join = "SELECT a.id, b.k FROM t a JOIN t b ON a.id = b.id + 1 ORDER BY b.k, a.id";
    let queries = SHAPES.into_iter().chain([join]).cycle().take(32);
    let tasks = queries.map(|sql| {
        let session = session.clone();
        tokio::spawn(async move { session.agree(sql).await.rows() })
    });
    futures::future::try_join_all(tasks).await.unwrap();
    session.until_nothing_is_held().await;
}
