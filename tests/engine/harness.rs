use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions, take_record_batch};
use datafusion_gpu_sort::Result;
use datafusion_gpu_sort::device::DeviceSelector;
use datafusion_gpu_sort::engine::{Gpu, MetricsSnapshot, SortKey, SortSpec, SortedStream, Sorter};
use futures::TryStreamExt;
use futures::executor::block_on;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::host::TestHost;

/// The columns, then each row's number, which shows a row that is lost or out of turn.
pub fn numbered(mut columns: Vec<ArrayRef>) -> RecordBatch {
    columns.push(Arc::new(Int64Array::from_iter_values(
        0..columns[0].len() as i64,
    )));
    let named = columns
        .into_iter()
        .enumerate()
        .map(|(index, column)| (format!("c{index}"), column, true));
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

pub fn integers(rows: usize, below: i64, seed: u64) -> ArrayRef {
    let mut rng = StdRng::seed_from_u64(seed);
    Arc::new(Int64Array::from_iter_values(
        (0..rows).map(|_| rng.random_range(0..below)),
    ))
}

/// A sort by the first `keys` columns.
pub fn by_leading(table: &RecordBatch, keys: usize, options: SortOptions) -> SortSpec {
    SortSpec::new(
        table.schema(),
        (0..keys)
            .map(|column| SortKey { column, options })
            .collect(),
    )
}

pub fn by_first(table: &RecordBatch) -> SortSpec {
    by_leading(table, 1, SortOptions::default())
}

pub fn sorter(spec: &SortSpec, host: &Arc<TestHost>) -> Sorter {
    let gpu = block_on(Gpu::open(&DeviceSelector::Auto)).unwrap();
    Sorter::new(&gpu, spec.clone(), host.clone()).unwrap()
}

/// Pushes `table` in uneven slices, through one input.
pub async fn start(sorter: &Sorter, table: &RecordBatch) -> Result<SortedStream> {
    let mut input = sorter.input();
    for start in (0..table.num_rows()).step_by(3001) {
        input
            .push(table.slice(start, 3001.min(table.num_rows() - start)))
            .await?;
    }
    input.finish().await?;
    sorter.finish().await
}

pub fn assert_sorted(table: &RecordBatch, spec: &SortSpec, sorted: &[RecordBatch]) {
    let column = |key: &SortKey| SortColumn {
        values: table.column(key.column).clone(),
        options: Some(key.options),
    };
    let comparator =
        LexicographicalComparator::try_new(&spec.keys.iter().map(column).collect::<Vec<_>>())
            .unwrap();
    let mut order: Vec<u32> = (0..table.num_rows() as u32).collect();
    order.sort_by(|a, b| comparator.compare(*a as usize, *b as usize));
    order.truncate(spec.limit.unwrap_or(usize::MAX));
    let expected = take_record_batch(table, &UInt32Array::from(order)).unwrap();

    let mut start = 0;
    for batch in sorted {
        assert!((1..=spec.batch_size).contains(&batch.num_rows()));
        batch
            .columns()
            .iter()
            .for_each(|column| column.to_data().validate_full().unwrap());
        assert!(
            *batch == expected.slice(start, batch.num_rows()),
            "the batch at row {start} differs"
        );
        start += batch.num_rows();
    }
    assert_eq!(start, expected.num_rows());
}

/// Sorts on the device, and checks the rows and that the host has all its memory back.
pub fn check(table: &RecordBatch, spec: &SortSpec, host: &Arc<TestHost>) -> MetricsSnapshot {
    let sorter = sorter(spec, host);
    let sorted: Vec<_> =
        block_on(async { start(&sorter, table).await?.try_collect().await }).unwrap();
    assert_sorted(table, spec, &sorted);
    assert_eq!((host.memory.now(), host.files.now()), (0, 0));
    sorter.metrics().snapshot()
}
