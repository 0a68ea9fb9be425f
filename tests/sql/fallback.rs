//! When DataFusion's own operators do the work, and how the user learns why.

use std::sync::Arc;

use arrow::array::{Int32Array, UnionArray};
use arrow::datatypes::{DataType, Field, UnionFields};
use arrow::util::pretty::pretty_format_batches;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;

use crate::harness::{SHAPES, SORT, Session, batch, numbers};

#[tokio::test(flavor = "multi_thread")]
async fn a_large_input_goes_to_the_gpu() {
    let session = Session::new().auto_from(20).table_and_sorted_copy(12_000);
    for sql in SHAPES {
        assert!(
            session.agree(sql).await.gpu_and_cpu_rows().0 >= 12_000,
            "{sql}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_input_is_replayed() {
    let session = Session::new()
        .auto_from(12_001)
        .table_and_sorted_copy(12_000);
    // Planning places a small DISTINCT ON.
    for sql in SHAPES
        .into_iter()
        .filter(|sql| !sql.contains("DISTINCT ON"))
    {
        let answer = session.run(sql).await;
        answer.assert_fell_back("fewer than 12001 rows");
        let (gpu_rows, cpu_rows) = answer.gpu_and_cpu_rows();
        assert!(gpu_rows == 0 && cpu_rows >= 12_000, "{sql}");
        session.check_order(sql, &answer).await;
    }
}

#[tokio::test]
async fn an_aggregate_that_statistics_show_to_be_small_keeps_datafusions_plan() {
    let session = Session::new()
        .set("gpu_sort.mode", "auto")
        .table(numbers(1000));
    let sql = "SELECT g, first_value(id ORDER BY k, id) FROM t GROUP BY g";
    let answer = session.run(sql).await;
    answer.assert_fell_back("fewer than 1000000 rows");
    assert!(!answer.plan.contains("GpuSortExec"), "{}", answer.plan);
    session.check_rows(sql, &answer).await;
}

#[tokio::test]
async fn min_rows_itself_is_enough() {
    let session = Session::new().auto_from(1000).table(numbers(1000));
    assert_eq!(session.run(SORT).await.gpu_and_cpu_rows(), (1000, 0));
}

#[tokio::test]
async fn partitions_that_are_sorted_side_by_side_need_more_rows_each() {
    let session = Session::new()
        .set("gpu_sort.mode", "auto")
        .table(numbers(300_000));
    let answer = session
        .run("SELECT bit_xor(k) OVER (PARTITION BY g ORDER BY k) FROM t")
        .await;
    answer.assert_fell_back("fewer than 200000 rows");
    assert_eq!(answer.gpu_and_cpu_rows(), (0, 300_000));
}

#[tokio::test]
async fn a_replay_spills_as_datafusion_does() {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(1 << 20, 1.0)
        .build_arc();
    let session = Session::with_runtime(runtime.unwrap())
        .auto_from(usize::MAX)
        .set("datafusion.execution.target_partitions", 1)
        .set("datafusion.execution.batch_size", 250)
        .set("datafusion.execution.sort_spill_reservation_bytes", 100_000)
        .table(vec![numbers(60_000).concat()]);
    let answer = session.run(SORT).await;
    answer.assert_fell_back("the memory pool is full");
    assert!(answer.report.total("spill_count") > 0 && answer.report.total("spilled_rows") > 0);
    session.check_order(SORT, &answer).await;
}

#[tokio::test]
async fn a_missing_gpu_is_a_reason_or_an_error() {
    let session = || {
        Session::new()
            .set("gpu_sort.device", "hip:98")
            .table(numbers(1000))
    };
    let auto = session().auto_from(1);
    let answer = auto.run(SORT).await;
    answer.assert_fell_back("hip:98");
    auto.check_order(SORT, &answer).await;
    // Now that it is known, the plan says so before it runs.
    assert!(auto.explain(SORT).await.starts_with("CpuFallbackExec"));
    assert!(session().error(SORT).await.contains("hip:98"));
}

#[tokio::test]
async fn a_union_key_is_a_reason_or_an_error() {
    let fields = UnionFields::try_new([0], [Field::new("n", DataType::Int32, true)]).unwrap();
    let values = Arc::new(Int32Array::from(vec![3, 1, 2]));
    let union = UnionArray::try_new(fields, vec![0; 3].into(), None, vec![values.clone()]).unwrap();
    let rows = batch([("u", Arc::new(union) as _), ("n", values as _)]);
    let session = || Session::new().table(vec![vec![rows.clone()]]);

    let by_union = "SELECT n FROM t ORDER BY u";
    let error = session().error(by_union).await;
    assert!(
        error.contains("'require'") && error.contains("Union"),
        "{error}"
    );
    let answer = session().auto_from(1).run(by_union).await;
    answer.assert_fell_back("Union");
    assert_eq!(answer.rows(), 3);
    session().agree("SELECT * FROM t ORDER BY n").await;
}

#[tokio::test]
async fn an_error_in_the_input_or_a_key_is_the_querys_error() {
    for session in [
        Session::new(),
        Session::new().auto_from(300),
        Session::new().auto_from(5000),
    ] {
        let session = session.table(numbers(2000));
        for sql in [
            "SELECT 1 / (id - 1500) AS x FROM t ORDER BY x",
            "SELECT id FROM t ORDER BY 1 / (id - 1500)",
            "SELECT rank() OVER (PARTITION BY g ORDER BY 1 / (id - 1500)) FROM t",
        ] {
            assert!(session.error(sql).await.contains("Divide by zero"), "{sql}");
        }
    }
}

#[tokio::test]
async fn explain_analyze_shows_the_phases_or_the_reason() {
    let analyze = async |session: Session| {
        let answer = session
            .table(numbers(900))
            .run(&format!("EXPLAIN ANALYZE {SORT}"))
            .await;
        pretty_format_batches(&answer.batches).unwrap().to_string()
    };
    let text = analyze(Session::new()).await;
    for shown in [
        "device=[",
        "output_rows=900",
        "gpu_rows=900",
        "cpu_rows=0",
        "spill_count=0",
    ] {
        assert!(text.contains(shown), "{text}");
    }
    let summary = Session::new().set("datafusion.explain.analyze_level", "summary");
    let summary = analyze(summary).await;
    let operator = summary.lines().find(|line| line.contains("GpuSortExec"));
    assert!(!operator.unwrap().contains("compute=1ns"), "{summary}");
    let report = Session::new().table(numbers(900)).on_gpu(SORT).await.report;
    let bytes = ["upload_bytes", "download_bytes", "peak_device_bytes"];
    for metric in bytes
        .into_iter()
        .chain(["upload_time", "sort_time", "download_time"])
    {
        assert!(
            text.contains(metric) && report.total(metric) > 0,
            "{metric}: {text}"
        );
    }
    let text = analyze(Session::new().auto_from(901)).await;
    for shown in [
        "fallback=[fewer than 901 rows], remedy=[lower gpu_sort.min_rows]",
        "gpu_rows=0",
        "cpu_rows=900",
    ] {
        assert!(text.contains(shown), "{text}");
    }
}
