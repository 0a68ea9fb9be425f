use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions, concat, interleave};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_gpu_sort::Result;
use datafusion_gpu_sort::device::DeviceSelector;
use datafusion_gpu_sort::engine::{
    Gpu, Host, MetricsSnapshot, SortKey, SortSpec, SortedStream, Sorter,
};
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
    sorter_with(spec, host.clone())
}

fn sorter_with(spec: &SortSpec, host: Arc<dyn Host>) -> Sorter {
    let gpu = block_on(Gpu::open(&DeviceSelector::Auto)).unwrap();
    Sorter::new(&gpu, spec.clone(), host).unwrap()
}

fn uneven_slices(table: &RecordBatch) -> Vec<RecordBatch> {
    let starts = (0..table.num_rows().max(1)).step_by(3001);
    starts
        .map(|start| table.slice(start, 3001.min(table.num_rows() - start)))
        .collect()
}

/// Pushes `table` in uneven slices, through one input.
pub async fn start(sorter: &Sorter, table: &RecordBatch) -> Result<SortedStream> {
    start_batches(sorter, &uneven_slices(table)).await
}

async fn start_batches(sorter: &Sorter, batches: &[RecordBatch]) -> Result<SortedStream> {
    let mut input = sorter.input();
    for batch in batches {
        input.push(batch.clone()).await?;
    }
    input.finish().await?;
    sorter.finish().await
}

pub fn assert_sorted(table: &RecordBatch, spec: &SortSpec, sorted: &[RecordBatch]) {
    assert_batches_sorted(std::slice::from_ref(table), spec, sorted);
}

fn assert_batches_sorted(input: &[RecordBatch], spec: &SortSpec, sorted: &[RecordBatch]) {
    let column = |key: &SortKey| SortColumn {
        values: concat(&Vec::from_iter(
            input.iter().map(|batch| batch.column(key.column).as_ref()),
        ))
        .unwrap(),
        options: Some(key.options),
    };
    let keys = Vec::from_iter(spec.keys.iter().map(column));
    let comparator = LexicographicalComparator::try_new(&keys).unwrap();
    let mut order = Vec::from_iter(0..keys[0].values.len());
    order.sort_by(|a, b| comparator.compare(*a, *b));
    order.truncate(spec.limit.unwrap_or(usize::MAX));
    let rows = input.iter().enumerate();
    let rows = rows.flat_map(|(batch, rows)| (0..rows.num_rows()).map(move |row| (batch, row)));
    let rows = Vec::from_iter(rows);

    let mut expected = order.into_iter().map(|row| rows[row]);
    for batch in sorted {
        assert!((1..=spec.batch_size).contains(&batch.num_rows()));
        assert_eq!(batch.schema(), spec.schema);
        let picks = Vec::from_iter(expected.by_ref().take(batch.num_rows()));
        for (index, column) in batch.columns().iter().enumerate() {
            column.to_data().validate_full().unwrap();
            let sources = Vec::from_iter(input.iter().map(|batch| batch.column(index).as_ref()));
            assert_same_values(column, &sources, &picks);
        }
    }
    assert_eq!(expected.next(), None);
}

fn assert_same_values(column: &dyn Array, sources: &[&dyn Array], picks: &[(usize, usize)]) {
    assert_eq!(column.len(), picks.len());
    // Arrow compares flat arrays quickly, but its gather and its equality fail on some of the others.
    let data_type = column.data_type();
    if column.to_data().child_data().is_empty() && !data_type.is_nested() {
        let expected = interleave(sources, picks).unwrap();
        return assert!(
            expected.as_ref() == column,
            "a column of {data_type} differs"
        );
    }
    let options = FormatOptions::new().with_null("null");
    let format = |array| ArrayFormatter::try_new(array, &options).unwrap();
    let (found, sources) = (
        format(column),
        Vec::from_iter(sources.iter().copied().map(format)),
    );
    for (row, &(source, at)) in picks.iter().enumerate() {
        let expected = sources[source].value(at).to_string();
        assert_eq!(
            found.value(row).to_string(),
            expected,
            "row {row} of {data_type}"
        );
    }
}

/// Sorts on the device, and checks the rows and that the host has all its memory back.
pub fn check(table: &RecordBatch, spec: &SortSpec, host: &Arc<TestHost>) -> MetricsSnapshot {
    check_batches(&uneven_slices(table), spec, host).1
}

pub fn check_batches(
    batches: &[RecordBatch],
    spec: &SortSpec,
    host: &Arc<TestHost>,
) -> (Vec<RecordBatch>, MetricsSnapshot) {
    let checked = check_with(batches, spec, host.clone());
    assert_eq!((host.memory.now(), host.files.now()), (0, 0));
    checked
}

pub fn check_with(
    batches: &[RecordBatch],
    spec: &SortSpec,
    host: Arc<dyn Host>,
) -> (Vec<RecordBatch>, MetricsSnapshot) {
    let sorter = sorter_with(spec, host);
    let sorted: Vec<_> =
        block_on(async { start_batches(&sorter, batches).await?.try_collect().await }).unwrap();
    assert_batches_sorted(batches, spec, &sorted);
    (sorted, sorter.metrics().snapshot())
}
