//! Many rows over a few long strings, as after a join. No row gets its own copy.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::take;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_gpu_sort::Mode;
use datafusion_gpu_sort::engine::SortKey;
use datafusion_gpu_sort::table::{Table, TableSort};

use crate::harness::{Session, batch};

const ROWS: i64 = 24_000;
const TEXT_BYTES: usize = 2000;
/// A twentieth of a copy for each row.
const FEW_BYTES: usize = ROWS as usize * TEXT_BYTES / 20;

/// A batch of short texts, and then batches that share ten long ones.
fn batches() -> Vec<RecordBatch> {
    let long = StringViewArray::from_iter_values((0..10).map(|n| format!("{n:0TEXT_BYTES$}")));
    let rows = |first: i64| {
        let ids = first..first + 4000;
        let text: ArrayRef = match first {
            0 => Arc::new(StringViewArray::from_iter_values(
                ids.clone().map(|id| (id % 50).to_string()),
            )),
            _ => take(
                &long,
                &Int64Array::from_iter_values(ids.clone().map(|id| id % 10)),
                None,
            )
            .unwrap(),
        };
        let k: ArrayRef = Arc::new(Int64Array::from_iter_values(ids.map(|id| id * 7919 % ROWS)));
        batch([("k", k), ("text", text)])
    };
    (0..ROWS).step_by(4000).map(rows).collect()
}

fn held_text_bytes(batches: &[RecordBatch]) -> usize {
    let columns = batches
        .iter()
        .map(|batch| batch.column_by_name("text").unwrap());
    let buffers = columns.flat_map(|text| text.as_string_view().data_buffers());
    let distinct: HashMap<_, _> = buffers
        .map(|buffer| (buffer.as_ptr(), buffer.len()))
        .collect();
    distinct.values().sum()
}

#[tokio::test]
async fn as_a_payload_or_a_key_it_moves_once_and_needs_no_spill() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(4 << 20, 1.0);
    let session = Session::with_runtime(runtime.build_arc().unwrap()).table(vec![batches()]);
    for sql in [
        "SELECT * FROM t ORDER BY k",
        "SELECT * FROM t ORDER BY k LIMIT 12000",
        "SELECT * FROM t ORDER BY text DESC, k",
        "SELECT DISTINCT ON (text) text, k FROM t ORDER BY text, k",
    ] {
        let answer = session.on_gpu(sql).await;
        let unlimited = Session::new().table(vec![batches()]);
        unlimited.check_order(sql, &answer).await;
        assert!(answer.report.total("upload_bytes") < FEW_BYTES, "{sql}");
        assert!(held_text_bytes(&answer.batches) < FEW_BYTES, "{sql}");
        assert_eq!(answer.report.total("spilled_bytes"), 0, "{sql}");
    }
}

#[tokio::test]
async fn it_stays_shared_in_spill_files() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(100_000, 1.0);
    let session = Session::with_runtime(runtime.build_arc().unwrap())
        .set("gpu_sort.device_memory_limit", "1001K")
        .table(vec![batches()]);
    let sql = "SELECT * FROM t ORDER BY k";
    let answer = session.on_gpu(sql).await;
    Session::new()
        .table(vec![batches()])
        .check_order(sql, &answer)
        .await;
    let spilled = answer.report.total("spilled_bytes");
    assert!((1..2 * FEW_BYTES).contains(&spilled), "{spilled}");
    assert!(held_text_bytes(&answer.batches) < 2 * FEW_BYTES);
}

#[tokio::test]
async fn a_table_keeps_it_shared_on_either_side() {
    let table = Table::try_new(batches()[0].schema(), batches()).unwrap();
    for mode in [Mode::Off, Mode::Require] {
        let mut sort = TableSort::by(vec![SortKey {
            column: 0,
            options: Default::default(),
        }]);
        sort.options.mode = mode;
        let sorted = sort.rows(&table).await.unwrap().table;
        assert!(held_text_bytes(sorted.batches()) <= 10 * TEXT_BYTES);
    }
}
