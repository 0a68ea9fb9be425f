//! How windows and `DISTINCT ON` fit into a plan. `functions` checks what each function gives.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int32Array, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::functions_window::rank::percent_rank_udwf;
use datafusion::logical_expr::WindowUDF;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{ExecutionPlanProperties, collect};
use futures::TryStreamExt;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::harness::{Answer, SORT, Session, batch, numbers};
use crate::property::{seeded, table};
use crate::random::all_types;

const NUMBERED: &str = "SELECT *, row_number() OVER (PARTITION BY g ORDER BY k, id) AS n FROM t";

fn sixteen_partitions() -> Session {
    let session = Session::new().set("datafusion.execution.target_partitions", 16);
    session
        .set("datafusion.execution.batch_size", 100)
        .table(numbers(3000))
}

/// Checks the rows of a query, and how many window and repartition operators are left in its plan.
async fn check(session: &Session, sql: &str, windows: usize, by_hash: usize) -> Answer {
    let answer = session.on_gpu(sql).await;
    let count = |operator| answer.plan.matches(operator).count();
    let left = (count("WindowAggExec"), count("partitioning=Hash"));
    assert_eq!(left, (windows, by_hash), "{}", answer.plan);
    session.check_rows(sql, &answer).await;
    answer
}

#[tokio::test(flavor = "multi_thread")]
async fn each_function_needs_no_window_operator() {
    let session = sixteen_partitions();
    for partition_by in ["", "PARTITION BY g", "PARTITION BY g % 3, k % 2"] {
        let ranks = format!(
            "SELECT *, rank() OVER w, dense_rank() OVER w FROM t
             WINDOW w AS ({partition_by} ORDER BY k DESC)"
        );
        check(&session, &ranks, 0, 0).await;
        let neighbours = format!(
            "SELECT *, row_number() OVER w, lag(k) OVER w, lead(k + 1, 2, -1) OVER w,
                lag(id, -3) OVER w, lead(id, 0) OVER w, lag(CAST(k AS TEXT), 500, 'none') OVER w
             FROM t WINDOW w AS ({partition_by} ORDER BY k, id)"
        );
        check(&session, &neighbours, 0, 0).await;
    }
}

#[tokio::test]
async fn other_windows_read_the_sorted_partitions() {
    let session = sixteen_partitions();
    let sql = "SELECT id, bit_xor(k) OVER (PARTITION BY g ORDER BY k, id) FROM t";
    check(&session, sql, 1, 1).await;
}

#[tokio::test]
async fn a_function_that_the_gpu_lacks_leaves_the_others_there() {
    let sql = "SELECT id, sum(k) OVER w, bit_xor(k) OVER w, ntile(3) OVER w FROM t
        WINDOW w AS (PARTITION BY g ORDER BY k, id)";
    let answer = check(&sixteen_partitions(), sql, 1, 1).await;
    assert!(
        answer.plan.contains("window=[sum(k@1), ntile(3)]"),
        "{}",
        answer.plan
    );
}

#[tokio::test]
async fn windows_and_an_order_by_share_one_upload() {
    let session = sixteen_partitions();
    let uploaded = |answer: &Answer| answer.report.total("upload_bytes");
    let sql = "SELECT id, sum(k) OVER (PARTITION BY g ORDER BY id) AS total, rank() OVER (ORDER BY k DESC),
        max(id) OVER (PARTITION BY k) FROM t ORDER BY total, id";
    let answer = session.agree(sql).await;
    assert_eq!(answer.report.gpu_sorts, 1, "{}", answer.plan);
    assert!(!answer.plan.contains("WindowAggExec"), "{}", answer.plan);
    assert!(uploaded(&answer) < uploaded(&session.on_gpu(SORT).await) * 11 / 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn input_larger_than_the_device_is_cut_between_partitions() {
    let session = Session::new().small_device().table(numbers(20_000));
    for sql in [
        "SELECT id, avg(k) OVER (PARTITION BY g ORDER BY id ROWS 9 PRECEDING) FROM t",
        "SELECT g, median(k), array_agg(id ORDER BY k, id) FROM t GROUP BY g",
        "SELECT id, sum(k) OVER (PARTITION BY g), rank() OVER (PARTITION BY k ORDER BY g) FROM t",
    ] {
        let answer = check(&session, sql, 0, 0).await;
        assert!(answer.report.total("device_sorts") > 2, "{}", answer.plan);
        assert_eq!(answer.report.fallback_reasons, [""; 0], "{}", answer.plan);
    }
    let limited =
        "SELECT id, sum(k) OVER (PARTITION BY g ORDER BY id) FROM t ORDER BY g, id LIMIT 11000";
    assert_eq!(
        session.agree(limited).await.report.fallback_reasons,
        [""; 0]
    );
    let one_is_large = "SELECT id, sum(k) OVER (PARTITION BY least(g, 5) ORDER BY id) FROM t";
    let answer = check(&session, one_is_large, 0, 0).await;
    answer.assert_fell_back("a partition is larger than the device");
    session
        .agree(&format!(
            "{one_is_large} ORDER BY least(g, 5), id LIMIT 11000"
        ))
        .await;
}

#[tokio::test]
async fn calls_over_a_large_partition_do_not_multiply_the_buffers_of_views() {
    let session = Session::new().small_device().table(numbers(8000));
    let sql = "SELECT id, s, lag(s) OVER w, lead(s) OVER w, first_value(s) OVER w, last_value(s) OVER w
        FROM (SELECT id, arrow_cast('a long name, ' || k, 'Utf8View') AS s FROM t) WINDOW w AS (ORDER BY id)";
    let answer = session.agree(&format!("{sql} ORDER BY id")).await;
    answer.assert_fell_back("a partition is larger than the device");
    let buffers = |rows: &RecordBatch| rows["s"].as_string_view().data_buffers().len();
    assert!(answer.batches.iter().all(|rows| buffers(rows) < 8000));
}

#[tokio::test]
async fn input_that_is_sorted_already_keeps_its_order() {
    let session = Session::new().table_and_sorted_copy(3000);
    let sql = "SELECT id, max(k) OVER (ORDER BY id ROWS 3 PRECEDING) FROM sorted ORDER BY id";
    assert!(!session.agree(sql).await.plan.contains("WindowAggExec"));
}

#[tokio::test]
async fn a_users_function_named_rank_is_not_taken_for_it() {
    let session = sixteen_partitions();
    let other = WindowUDF::clone(&percent_rank_udwf());
    session.ctx.register_udwf(other.with_aliases(["rank"]));
    check(
        &session,
        "SELECT id, rank() OVER (PARTITION BY g ORDER BY k) FROM t",
        1,
        1,
    )
    .await;
}

#[tokio::test]
async fn a_window_that_the_optimizer_reverses_keeps_its_direction() {
    let sql = "SELECT id, lag(k) OVER (ORDER BY id DESC), lead(k, 2) OVER (ORDER BY id) FROM t";
    let session = sixteen_partitions();
    session.check_rows(sql, &session.on_gpu(sql).await).await;
}

#[tokio::test]
async fn a_filter_on_a_ranking_is_applied_before_the_download() {
    let session = sixteen_partitions();
    for (filter, kept) in [
        ("n <= 3", 3),
        ("n = 1", 1),
        ("3 > n AND k + n > 1", 2),
        ("n BETWEEN 2 AND 4", 4),
    ] {
        let answer = check(
            &session,
            &format!("SELECT * FROM ({NUMBERED}) WHERE {filter}"),
            0,
            0,
        )
        .await;
        assert_eq!(answer.report.total("output_rows"), 37 * kept, "{filter}");
    }
    for filter in ["n > 3", "n <= 3 OR k = 5"] {
        let answer = check(
            &session,
            &format!("SELECT * FROM ({NUMBERED}) WHERE {filter}"),
            0,
            0,
        )
        .await;
        assert_eq!(answer.report.total("output_rows"), 3000, "{filter}");
    }
    let sql = "SELECT * FROM (
        SELECT id, dense_rank() OVER w AS r, lead(k, 5) OVER w FROM t
        WINDOW w AS (PARTITION BY g ORDER BY k, id)) WHERE r < 3";
    check(&session, sql, 0, 0).await;
}

#[tokio::test]
async fn window_topn_runs_on_the_gpu_under_require() {
    let session = sixteen_partitions().set("datafusion.optimizer.enable_window_topn", true);
    let sql = format!("SELECT * FROM ({NUMBERED}) WHERE n <= 3");
    assert!(
        session
            .stock(&sql)
            .await
            .plan
            .contains("PartitionedTopKExec")
    );
    check(&session, &sql, 1, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_repartition_stays_where_an_ancestor_relies_on_it() {
    let session = sixteen_partitions()
        .set(
            "datafusion.optimizer.hash_join_single_partition_threshold",
            0,
        )
        .set(
            "datafusion.optimizer.hash_join_single_partition_threshold_rows",
            0,
        );
    let join =
        format!("SELECT a.id, n, b.id FROM ({NUMBERED}) a JOIN t b ON a.g = b.g AND b.id < 50");
    assert!(
        check(&session, &join, 0, 2)
            .await
            .plan
            .contains("mode=Partitioned")
    );
    let grouped = format!("SELECT g, sum(n * k), count(*) FROM ({NUMBERED}) GROUP BY g");
    check(&session, &grouped, 0, 1).await;
    let second =
        format!("SELECT id, n, rank() OVER (PARTITION BY g ORDER BY n % 5) FROM ({NUMBERED})");
    check(&session, &second, 0, 1).await;
    let unsorted = format!("SELECT id, n, max(n) OVER (PARTITION BY g) FROM ({NUMBERED})");
    check(&session, &unsorted, 0, 0).await;
    let union = format!("SELECT g, sum(n) FROM ({NUMBERED} UNION ALL {NUMBERED}) GROUP BY g");
    check(&session, &union, 0, 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_repartition_goes_where_an_ancestor_makes_its_own() {
    let session = sixteen_partitions();
    let grouped = format!("SELECT k, sum(n) FROM ({NUMBERED}) GROUP BY k");
    assert!(
        check(&session, &grouped, 0, 1)
            .await
            .plan
            .contains("partitions=dealt")
    );
    let second = format!("SELECT id, rank() OVER (PARTITION BY k ORDER BY n) FROM ({NUMBERED})");
    check(&session, &second, 0, 0).await;
}

#[tokio::test]
async fn an_order_by_above_shares_the_sort() {
    let session = sixteen_partitions();
    for rest in [
        "ORDER BY g, k, id",
        "ORDER BY g, n",
        "WHERE n < 4 ORDER BY g, n",
    ] {
        let answer = session
            .agree(&format!("SELECT * FROM ({NUMBERED}) {rest}"))
            .await;
        assert_eq!(answer.report.gpu_sorts, 1, "{}", answer.plan);
        assert!(!answer.plan.contains("Merge"), "{}", answer.plan);
        assert_eq!(answer.report.total("output_rows"), answer.rows());
    }
    session
        .agree(&format!("{NUMBERED} ORDER BY g, n LIMIT 100"))
        .await;
}

#[tokio::test]
async fn a_merge_on_fewer_keys_keeps_the_order_of_the_window() {
    // DataFusion drops the outer sort, since each group reaches the merge in one partition.
    let session = sixteen_partitions().set("datafusion.execution.batch_size", 10);
    for outer in ["g, k, id", "g, n"] {
        let inner = format!("SELECT * FROM ({NUMBERED}) ORDER BY g LIMIT 3000");
        session
            .agree(&format!("SELECT * FROM ({inner}) ORDER BY {outer}"))
            .await;
    }
}

#[tokio::test]
async fn a_volatile_group_comes_out_once() {
    let sql = "SELECT CAST(floor(random() * 40) AS INT), first_value(id ORDER BY id) FROM t
        GROUP BY 1 ORDER BY 1";
    let groups = sixteen_partitions().run(sql).await.column(0);
    assert_eq!(groups.as_ref(), &Int32Array::from_iter_values(0..40));
}

#[tokio::test]
async fn dealt_partitions_can_be_read_one_after_the_other_and_again() {
    let session = sixteen_partitions();
    let query = session.ctx.sql(NUMBERED).await.unwrap();
    let plan = query.create_physical_plan().await.unwrap();
    let mut rows = 0;
    for partition in 0..plan.output_partitioning().partition_count() {
        let stream = plan.execute(partition, session.ctx.task_ctx()).unwrap();
        let batches: Vec<_> = stream.try_collect().await.unwrap();
        rows += batches.iter().map(|batch| batch.num_rows()).sum::<usize>();
    }
    assert_eq!(rows, 3000);
    let plan = reset_plan_states(plan).unwrap();
    let again = collect(plan, session.ctx.task_ctx()).await.unwrap();
    assert_eq!(
        again.iter().map(|batch| batch.num_rows()).sum::<usize>(),
        3000
    );
}

#[tokio::test]
async fn dealt_partitions_never_read_two_different_sorts() {
    let session = Session::new()
        .set("datafusion.execution.target_partitions", 2)
        .table(numbers(3000));
    let query = session.ctx.sql(NUMBERED).await.unwrap();
    let plan = query.create_physical_plan().await.unwrap();
    let execute = |partition| plan.execute(partition, session.ctx.task_ctx());
    let rows = async |stream: Result<SendableRecordBatchStream>| -> Result<usize> {
        let batches: Vec<_> = stream?.try_collect().await?;
        Ok(batches.iter().map(|batch| batch.num_rows()).sum())
    };
    let assert_refused = |rows: Result<usize>| {
        let error = rows.unwrap_err().to_string();
        assert!(error.contains("only some were executed again"), "{error}");
    };

    drop(execute(0));
    let (second, first_again) = (execute(1), execute(0));
    assert_refused(rows(second).await);
    assert_eq!(rows(first_again).await.unwrap(), 3000);
    assert_eq!(rows(execute(1)).await.unwrap(), 0);

    // Both have ended, so the plan can run again.
    drop(execute(0));
    assert_eq!(rows(execute(1)).await.unwrap(), 3000);
    assert_refused(rows(execute(0)).await);
}

#[tokio::test]
async fn a_shifted_value_may_fail_in_a_row_that_a_limit_never_reaches() {
    let session = Session::new()
        .set("datafusion.execution.batch_size", 100)
        .table(numbers(20_000));
    for call in [
        "lag(100 / (19999 - id))",
        "lead(arrow_cast(id * 2, 'Int16'))",
    ] {
        let sql = format!("SELECT {call} OVER (PARTITION BY id % 2 ORDER BY id) FROM t LIMIT 3");
        assert_eq!(session.on_gpu(&sql).await.rows(), 3);
    }
    let plain = "SELECT lag(k) OVER (PARTITION BY g ORDER BY id) FROM t LIMIT 3";
    assert!(session.explain(plain).await.contains("window=[lag"));
    let filtered = "SELECT sum(k) FILTER (WHERE g > 3) OVER (ORDER BY id) FROM t LIMIT 3";
    assert!(session.explain(filtered).await.contains("window=[sum"));
}

#[tokio::test]
async fn distinct_on_is_the_first_row_of_each_partition() {
    let session = sixteen_partitions();
    let answer = session
        .agree("SELECT DISTINCT ON (g) id, k + 1 FROM t ORDER BY g DESC, k, id")
        .await;
    assert!(!answer.plan.contains("AggregateExec"), "{}", answer.plan);
    let sql = "SELECT k % 7, first_value(id ORDER BY g DESC, id) FROM t GROUP BY 1";
    check(&session, sql, 0, 0).await;
}

#[tokio::test]
async fn zeros_and_nans_partition_and_group_as_in_datafusion() {
    let values = [
        0.0,
        -0.0,
        f64::NAN,
        -f64::NAN,
        f64::from_bits(f64::NAN.to_bits() + 1),
        1.0,
    ];
    let g: ArrayRef = Arc::new(Float64Array::from(values.repeat(5)));
    let id: ArrayRef = Arc::new(Float64Array::from_iter_values((0..30).map(f64::from)));
    let session = Session::new().table(vec![vec![batch([("g", g), ("id", id)])]]);
    check(
        &session,
        "SELECT *, row_number() OVER (PARTITION BY g ORDER BY id) FROM t",
        0,
        0,
    )
    .await;
    check(&session, "SELECT *, rank() OVER (ORDER BY g) FROM t", 0, 0).await;
    // GROUP BY takes the zeros as equal, so this stays an aggregate.
    let answer = session
        .agree("SELECT DISTINCT ON (g) id FROM t ORDER BY g, id")
        .await;
    assert!(answer.plan.contains("AggregateExec"));
}

#[tokio::test(flavor = "multi_thread")]
async fn random_keys_and_values() {
    let mut rng = seeded(6);
    // DataFusion's window operator fails on run-end arrays, so it has no answer to compare with.
    let mut all = all_types();
    all.retain(|data_type| !matches!(data_type, DataType::RunEndEncoded(..)));
    for _ in 0..30 {
        let types: Vec<_> = all.choose_multiple(&mut rng, 3).cloned().collect();
        let rows = rng.random_range(2..1500);
        println!("{rows} rows of {types:?}");
        let session = Session::new().table(table(&types, rows, &mut rng));
        let ranks = "SELECT *, rank() OVER w, dense_rank() OVER w FROM t
            WINDOW w AS (PARTITION BY c0 ORDER BY c1 DESC ROWS UNBOUNDED PRECEDING)";
        check(&session, ranks, 0, 0).await;
        let neighbours = "SELECT *, row_number() OVER w, lag(c2) OVER w, lead(c2, 3) OVER w FROM t
            WINDOW w AS (PARTITION BY c0 ORDER BY c1, id ROWS UNBOUNDED PRECEDING)";
        check(&session, neighbours, 0, 0).await;
    }
}
