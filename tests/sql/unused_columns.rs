//! Input columns that only an expression reads. The GPU gets the expression's values instead.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;

use crate::emulated::Emulator;
use crate::harness::{Partitions, Session, batch, in_fresh_process, numbers};
use crate::oracle::{assert_equal, whole_rows};

const ROWS: usize = 24_000;
const MIN_BODY_BYTES: usize = 100;

const SORT: &str = "SELECT id FROM t ORDER BY length(body), id";
const LIMIT: &str = "SELECT id, g FROM t ORDER BY length(body) DESC, id LIMIT 10500";
/// The first key is -0 or 0, which DataFusion's TopK would take as equal.
const FLOAT_LIMIT: &str =
    "SELECT id FROM t ORDER BY (length(body) - 150) * CAST(0 AS DOUBLE), id LIMIT 10500";
const DISTINCT_ON: &str =
    "SELECT DISTINCT ON (length(body)) id, g + 1 FROM t ORDER BY length(body), k DESC, id";
/// A partitioned join leaves each group in one partition, so each is sorted separately.
const PARTITIONED_GROUPS: &str = "SELECT g, first_value(id ORDER BY length(body), id)
    FROM t WHERE g IN (SELECT k FROM t) GROUP BY g ORDER BY g";

/// [`numbers`], and a `body` of `k` more than [`MIN_BODY_BYTES`].
fn documents() -> Partitions {
    let with_body = |rows: &RecordBatch| {
        let lengths = rows["k"].as_primitive::<Int64Type>().values().iter();
        let body = lengths.map(|&k| "x".repeat(MIN_BODY_BYTES + k as usize));
        let body: ArrayRef = Arc::new(StringArray::from_iter_values(body));
        let others = ["g", "k", "id"].map(|name| (name, rows[name].clone()));
        batch(others.into_iter().chain([("body", body)]))
    };
    let partitions = numbers(ROWS).into_iter();
    partitions
        .map(|batches| batches.iter().map(with_body).collect())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn they_are_not_uploaded() {
    let session = Session::new().table(documents());
    let window = "SELECT id, row_number() OVER (ORDER BY length(body), id) FROM t ORDER BY id";
    for sql in [SORT, LIMIT, DISTINCT_ON, window] {
        let uploaded = session.agree(sql).await.report.total("upload_bytes");
        assert!(uploaded < ROWS * MIN_BODY_BYTES / 2, "{sql}: {uploaded}");
    }
    let whole = session
        .agree("SELECT * FROM t ORDER BY length(body), id")
        .await;
    assert!(whole.report.total("upload_bytes") > ROWS * MIN_BODY_BYTES);
}

#[tokio::test(flavor = "multi_thread")]
async fn distinct_on_may_be_larger_than_the_device() {
    for partitions in [1, 4] {
        let session = Session::new()
            .small_device()
            .set("datafusion.execution.target_partitions", partitions)
            .set(
                "datafusion.optimizer.hash_join_single_partition_threshold",
                0,
            )
            .set(
                "datafusion.optimizer.hash_join_single_partition_threshold_rows",
                0,
            )
            .table(documents());
        let answer = session.agree(DISTINCT_ON).await;
        assert!(answer.report.total("device_sorts") > 2, "{}", answer.plan);
        let answer = session.agree(PARTITIONED_GROUPS).await;
        assert!(answer.report.total("device_sorts") > 2, "{}", answer.plan);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn datafusion_takes_over_after_an_emulated_fault() {
    if !in_fresh_process() {
        return;
    }
    let emulator = Emulator::load();
    // Both have small chunks, so that early faults come mid-upload. The second has several runs.
    for device_memory in ["8M", "256K"] {
        let session = Session::new()
            .auto_from(1)
            .set("gpu_sort.device_memory_limit", device_memory)
            .table(documents());
        for sql in [SORT, LIMIT, FLOAT_LIMIT, DISTINCT_ON] {
            let expected = whole_rows(&session.stock(sql).await);
            let expected = match sql {
                // The full sort is the reference for a LIMIT over both zeros.
                FLOAT_LIMIT => {
                    let full = session.stock(sql.split(" LIMIT").next().unwrap()).await;
                    whole_rows(&full)[..expected.len()].to_vec()
                }
                _ => expected,
            };
            let (calls, mut cpu_rows) = (emulator.calls_of(&session, sql).await, 0);
            // An aggregate's first groups come out early, and a fault after that is an error.
            let latest = calls / if sql == DISTINCT_ON { 8 } else { 3 };
            // A failed allocation is retried, and threads decide which calls those are. So if none of
            // these has caused a fallback, the others are tried until one does.
            let chosen = [1, 3, latest / 3, latest * 3 / 4, latest];
            for (tried, call) in chosen.into_iter().chain(2..latest).enumerate() {
                if tried >= chosen.len() && cpu_rows > 0 {
                    break;
                }
                let (answer, ended) = emulator.run_failing(&session, sql, call).await;
                let context = format!("{sql}, {device_memory}, call {call}");
                ended.expect(&context);
                assert_equal(&whole_rows(&answer), &expected, &context);
                cpu_rows += answer.report.total("cpu_rows");
            }
            assert!(cpu_rows > 0, "{sql}");
        }
    }
}
