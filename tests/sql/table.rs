//! Sorts that take several runs keep the order and the categories that one run gives.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, DictionaryArray, Float64Array, Int8Array, Int64Array, RecordBatch,
    StringArray,
};
use arrow::compute::SortOptions;
use arrow::datatypes::{Field, Int64Type, Schema};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_gpu_sort::Mode;
use datafusion_gpu_sort::engine::SortKey;
use datafusion_gpu_sort::table::{Table, TableSort};

use crate::harness::Session;

const ROWS: usize = 12_000;
const LEVELS: [&str; 4] = ["low", "mid", "high", "unused"];
/// In order, and the two of a pair tie.
const FLOATS: [[f64; 2]; 3] = [[-1.0, -1.0], [0.0, -0.0], [f64::NAN, -f64::NAN]];

fn rank(id: usize) -> usize {
    id * 7919 % 10_007 % 3
}

/// A float `x` and an ordered `level` that both have the order of [`rank`], and an `id`.
fn batches() -> Vec<RecordBatch> {
    let batch = |start: usize| {
        let ids = start..start + 250;
        let x = Float64Array::from_iter_values(ids.clone().map(|id| FLOATS[rank(id)][id % 2]));
        let codes = Int8Array::from_iter_values(ids.clone().map(|id| rank(id) as i8));
        let level = DictionaryArray::new(codes, Arc::new(StringArray::from(LEVELS.to_vec())));
        let id = Int64Array::from_iter_values(ids.map(|id| id as i64));
        let columns: Vec<ArrayRef> = vec![Arc::new(x), Arc::new(level), Arc::new(id)];
        let fields = ["x", "level", "id"]
            .into_iter()
            .zip(&columns)
            .map(|(name, column)| {
                Field::new(name, column.data_type().clone(), false).with_dict_is_ordered(true)
            });
        RecordBatch::try_new(Arc::new(Schema::new(Vec::from_iter(fields))), columns).unwrap()
    };
    (0..ROWS).step_by(250).map(batch).collect()
}

fn assert_has_all_levels(batches: &[RecordBatch]) {
    for batch in batches {
        let levels = batch.column(1).as_any_dictionary().values();
        assert_eq!(levels.as_ref(), &StringArray::from(LEVELS.to_vec()));
    }
}

#[tokio::test]
async fn a_table_in_runs_has_the_order_of_data_frames() {
    let batches = batches();
    let table = Table::try_new(batches[0].schema(), batches).unwrap();
    for (column, descending, limit) in [
        (0, false, None),
        (0, false, Some(100)),
        (0, true, Some(1000)),
        (1, true, None),
    ] {
        let options = SortOptions::new(descending, false);
        let mut sort = TableSort::by(vec![SortKey { column, options }]);
        sort.limit = limit;
        sort.options.mode = Mode::Require;
        sort.options.device_memory_limit = Some(300 << 10);
        let sorted = sort.rows(&table).await.unwrap().table;

        let mut expected = Vec::from_iter(0..ROWS);
        expected.sort_by_key(|&id| if descending { 2 - rank(id) } else { rank(id) });
        expected.truncate(limit.unwrap_or(ROWS));
        let ids = sorted.batches().iter().map(|batch| batch.column(2));
        let ids = ids.flat_map(|ids| ids.as_primitive::<Int64Type>().values());
        assert!(ids.map(|&id| id as usize).eq(expected), "{sort:?}");
        assert_has_all_levels(sorted.batches());
    }
}

#[tokio::test]
async fn a_query_keeps_the_categories_through_spills_windows_and_replays() {
    let partitions = Vec::from_iter(batches().chunks(12).map(<[_]>::to_vec));
    let spilling = Session::starved(RuntimeEnvBuilder::new()).small_device();
    let replaying = Session::new().auto_from(ROWS + 1);
    for (session, gpu_rows) in [(Session::new(), ROWS), (spilling, ROWS), (replaying, 0)] {
        let session = session.table(partitions.clone());
        for sql in [
            "SELECT * FROM t ORDER BY id % 7, id",
            "SELECT x, level, lag(id) OVER (PARTITION BY id % 7 ORDER BY id) FROM t",
        ] {
            let answer = session.run(sql).await;
            assert_eq!(answer.gpu_and_cpu_rows().0, gpu_rows);
            session.check_rows(sql, &answer).await;
            assert_has_all_levels(&answer.batches);
        }
    }
}
