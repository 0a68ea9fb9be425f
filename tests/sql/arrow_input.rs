//! Arrow as it arrives. The property tests add slices and garbage under nulls.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::Schema;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;

use crate::harness::{SORT, Session, batch, numbers, one_batch};

#[tokio::test]
async fn empty_batches_and_partitions() {
    let (rows, empty) = (one_batch(100), one_batch(1).slice(0, 0));
    let partitions = vec![
        vec![],
        vec![empty.clone(), rows, empty.clone()],
        vec![empty.clone()],
    ];
    assert_eq!(
        Session::new().table(partitions).agree(SORT).await.rows(),
        100
    );
    let nothing = Session::new().table(vec![vec![empty], vec![]]);
    assert_eq!(nothing.run(SORT).await.rows(), 0);
    let filtered = Session::new().table(numbers(1000));
    let answer = filtered
        .on_gpu("SELECT * FROM t WHERE k % 2 = 5 ORDER BY k")
        .await;
    assert_eq!(answer.rows(), 0);
}

#[tokio::test]
async fn one_row_a_batch() {
    let rows = one_batch(700);
    let batches = (0..700).map(|row| rows.slice(row, 1)).collect();
    Session::new().table(vec![batches]).agree(SORT).await;
}

#[tokio::test]
async fn one_huge_batch_comes_out_in_batches_of_the_set_size() {
    let session = Session::new().table(vec![vec![one_batch(150_000)]]);
    // An unnest passes on its output in one piece, where a scan would cut it up.
    let sql = "SELECT unnest(ids) AS id FROM (SELECT array_agg(id) AS ids FROM t) ORDER BY id DESC";
    for sql in [SORT, sql] {
        let answer = session.agree(sql).await;
        assert!(
            answer
                .batches
                .iter()
                .all(|batch| (1..=8192).contains(&batch.num_rows()))
        );
    }
}

#[tokio::test]
async fn slices_of_shared_view_buffers_do_not_balloon() {
    let text = |n: usize| format!("{:0100}", n * 7919 % 20_000);
    let views: ArrayRef = Arc::new(StringViewArray::from_iter_values((0..20_000).map(text)));
    let bytes = views.get_array_memory_size();
    let slices: Vec<_> = (0..200)
        .map(|n| batch([("k", views.slice(n * 100, 100))]))
        .collect();
    let sorted = StringViewArray::from_iter_values((0..20_000).map(|n| format!("{n:0100}")));
    for (pool, spills) in [(4 * bytes, false), (bytes / 4, true)] {
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_limit(pool, 1.0)
            .build_arc();
        let session = Session::with_runtime(runtime.unwrap())
            .set("gpu_sort.device_memory_limit", "2M")
            .set("datafusion.execution.batch_size", 500)
            .table(vec![slices.clone()]);
        let answer = session.on_gpu("SELECT k FROM t ORDER BY k").await;
        assert!(answer.column(0).as_ref() == &sorted);
        // An operator above is charged for every buffer that a batch refers to.
        let charged: usize = answer
            .batches
            .iter()
            .map(RecordBatch::get_array_memory_size)
            .sum();
        assert!(
            charged < 2 * bytes,
            "{charged} bytes of output from {bytes}"
        );
        let spilled = answer.report.total("spilled_bytes");
        assert!(
            (spilled > 0) == spills && spilled < 3 * bytes,
            "{spilled} bytes spilled"
        );
    }
}

#[tokio::test]
async fn field_and_schema_metadata_come_through() {
    let note = |text: &str| HashMap::from([("note".to_string(), text.to_string())]);
    let rows = one_batch(50);
    let fields = rows.schema_ref().fields().iter();
    let fields = fields.map(|field| field.as_ref().clone().with_metadata(note(field.name())));
    let schema = Arc::new(Schema::new_with_metadata(
        Vec::from_iter(fields),
        note("table"),
    ));
    let session = Session::new().table(vec![vec![rows.with_schema(schema.clone()).unwrap()]]);
    assert_eq!(session.agree(SORT).await.batches[0].schema(), schema);
    session
        .agree("SELECT k AS renamed FROM t ORDER BY g + 1, id")
        .await;
    session
        .agree("SELECT *, lag(k) OVER (ORDER BY id) FROM t")
        .await;
}

#[tokio::test]
async fn column_names_are_only_names() {
    let rows = one_batch(50);
    let names = ["*/ }; \\ #error", "k + 1", "id"];
    let session = Session::new().table(vec![vec![batch(
        names.into_iter().zip(rows.columns().to_vec()),
    )]]);
    session
        .agree(r#"SELECT * FROM t ORDER BY "*/ }; \ #error", "k + 1" + 1, id"#)
        .await;
}

#[tokio::test]
async fn a_long_view_under_a_null_needs_no_buffer() {
    let (views, nulls) = (vec![0, 1000], vec![true, false]);
    // SAFETY: the view of the one valid row is whole, which is all that Arrow's C interface promises.
    let text = unsafe { StringViewArray::new_unchecked(views.into(), vec![], Some(nulls.into())) };
    let k: ArrayRef = Arc::new(Int64Array::from(vec![2, 1]));
    let rows = batch([("k", k), ("text", Arc::new(text))]);
    let session = Session::new().auto_from(1).table(vec![vec![rows]]);
    let answer = session.on_gpu("SELECT text FROM t ORDER BY k").await;
    let expected = StringViewArray::from(vec![None, Some("")]);
    assert_eq!(answer.column(0).as_string_view(), &expected);
}
