//! How much memory a sort takes, on the device and on the host.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::SortOptions;
use futures::TryStreamExt;
use futures::executor::block_on;

use crate::harness::{by_first, by_leading, check, integers, numbered, sorter, start};
use crate::host::TestHost;

#[test]
fn the_device_holds_at_most_three_times_the_input_and_eight_bytes_a_row() {
    const ROWS: usize = 400_000;
    let pairs = numbered(vec![integers(ROWS, i64::MAX, 1)]);
    let tied = numbered(vec![Arc::new(Int64Array::from_iter_values(
        (0..ROWS as i64).map(|row| (row / 2).reverse_bits()),
    ))]);
    let keys_alone = pairs.project(&[0]).unwrap();
    for (table, keys) in [(pairs, 1), (tied, 2), (keys_alone, 1)] {
        let metrics = check(
            &table,
            &by_leading(&table, keys, SortOptions::default()),
            &TestHost::unlimited(),
        );
        let bar = (3 * 8 * table.num_columns() + 8) * ROWS;
        assert!(
            metrics.peak_device_bytes <= bar,
            "{} bytes, over {bar}",
            metrics.peak_device_bytes
        );
    }
}

#[test]
fn an_output_batch_counts_for_its_own_rows() {
    let texts: ArrayRef = Arc::new(StringViewArray::from_iter_values(
        (0..50_000).map(|row| format!("{row:030}")),
    ));
    let table = numbered(vec![integers(50_000, 1000, 2), texts]);
    let sorter = sorter(&by_first(&table), &TestHost::unlimited());
    let sorted: Vec<RecordBatch> =
        block_on(async { start(&sorter, &table).await?.try_collect().await }).unwrap();
    let bytes: usize = sorted.iter().map(RecordBatch::get_array_memory_size).sum();
    assert_eq!(bytes / table.num_rows(), 8 + 16 + 30 + 8);
}

#[test]
fn a_limit_needs_memory_for_the_limit_and_not_the_input() {
    let falling = numbered(vec![Arc::new(Int64Array::from_iter_values(
        (0..800_000).rev(),
    ))]);
    for table in [numbered(vec![integers(800_000, 1 << 40, 3)]), falling] {
        let (mut spec, host) = (by_first(&table), TestHost::unlimited());
        spec.limit = Some(5000);
        check(&table, &spec, &host);
        assert!(host.memory.peak() < 4 << 20, "{} bytes", host.memory.peak());
    }
}

#[test]
fn rows_that_fit_the_device_need_neither_host_memory_nor_disk() {
    let table = numbered(vec![integers(200_000, 1000, 4)]);
    assert_eq!(
        check(&table, &by_first(&table), &TestHost::new(0, 0)).device_sorts,
        1
    );
}
