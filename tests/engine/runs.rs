//! Inputs that are larger than the device budget. Each test has a limit, and so a budget, of its own.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use datafusion_gpu_sort::Error;
use datafusion_gpu_sort::engine::SortSpec;
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt};

use crate::harness::{assert_sorted, by_first, check, integers, numbered, sorter, start};
use crate::host::TestHost;

fn on_small_device(table: &RecordBatch, limit: usize) -> SortSpec {
    SortSpec {
        device_memory_limit: Some(limit),
        ..by_first(table)
    }
}

#[test]
fn runs_merge_stably_within_the_device_limit() {
    const LIMIT: usize = 4 << 20;
    let rising: ArrayRef = Arc::new(Int64Array::from_iter_values(0..200_000));
    for keys in [
        integers(200_000, i64::MAX, 1),
        integers(200_000, 2, 2),
        integers(200_000, 1, 3),
        rising,
    ] {
        let table = numbered(vec![keys]);
        let metrics = check(
            &table,
            &on_small_device(&table, LIMIT),
            &TestHost::unlimited(),
        );
        assert!(
            metrics.device_sorts > 2 && metrics.peak_device_bytes <= LIMIT,
            "{metrics:?}"
        );
    }
}

#[test]
fn a_merge_of_many_runs_stays_within_a_small_limit() {
    const LIMIT: usize = 384 << 10;
    let table = numbered(vec![integers(150_000, i64::MAX, 9)]);
    let spec = on_small_device(&table, LIMIT);
    let metrics = check(&table, &spec, &TestHost::unlimited());
    assert!(metrics.peak_device_bytes <= LIMIT, "{metrics:?}");
}

#[test]
fn rows_of_one_bit_stay_within_the_device_limit() {
    const LIMIT: usize = 5 << 20;
    let bits: BooleanArray = (0..600_000).map(|row| Some(row % 3 == 0)).collect();
    let table = RecordBatch::try_from_iter([("bit", Arc::new(bits) as ArrayRef)]).unwrap();
    let spec = on_small_device(&table, LIMIT);
    let metrics = check(&table, &spec, &TestHost::unlimited());
    assert!(metrics.peak_device_bytes <= LIMIT, "{metrics:?}");
}

#[test]
fn a_limit_holds_across_runs() {
    let table = numbered(vec![integers(150_000, 5000, 4)]);
    let spec = SortSpec {
        limit: Some(70_001),
        ..on_small_device(&table, 2 << 20)
    };
    assert!(check(&table, &spec, &TestHost::unlimited()).device_sorts > 2);
}

#[test]
fn many_runs_spill_to_a_bounded_number_of_files() {
    let table = numbered(vec![integers(200_000, 50_000, 5)]);
    let host = TestHost::new(100_000, 50);
    assert!(check(&table, &on_small_device(&table, 1), &host).device_sorts > 50);
    assert!(host.files.peak() > 1);
}

#[test]
fn five_hundred_runs_merge_in_levels() {
    // The least budget is 256 KiB, so a run holds about five of these rows.
    let texts = StringArray::from_iter_values((0..3000).map(|row| format!("{row:032768}")));
    let table = numbered(vec![integers(3000, 100, 9), Arc::new(texts)]);
    let host = TestHost::new(0, 50);
    assert!(check(&table, &on_small_device(&table, 2), &host).device_sorts > 500);
}

#[test]
fn a_row_larger_than_the_ring_and_the_budget_sorts() {
    let texts =
        ["c", "b", "d", "a"].map(|letter| letter.repeat(if letter == "d" { 1 } else { 5 << 20 }));
    let table = numbered(vec![Arc::new(StringArray::from_iter_values(texts))]);
    check(
        &table,
        &on_small_device(&table, 1 << 20),
        &TestHost::unlimited(),
    );
}

#[test]
fn a_full_disk_is_an_error() {
    let table = numbered(vec![integers(100_000, 1000, 7)]);
    let sorter = sorter(&on_small_device(&table, 3 << 19), &TestHost::new(0, 1));
    let error = block_on(start(&sorter, &table)).err().unwrap();
    assert!(
        matches!(&error, Error::Spill(cause) if cause.to_string() == "the disk is full"),
        "{error}"
    );
}

#[test]
fn consumers_that_stall_hold_up_no_other_sort() {
    let table = numbered(vec![integers(20_000, 1000, 8)]);
    let spec = SortSpec {
        batch_size: 500,
        ..on_small_device(&table, 3 << 20)
    };
    let stalled: Vec<_> = (0..12)
        .map(|_| block_on(start(&sorter(&spec, &TestHost::unlimited()), &table)).unwrap())
        .collect();
    for stream in stalled.into_iter().rev() {
        assert_sorted(
            &table,
            &spec,
            &block_on(stream.boxed().try_collect::<Vec<_>>()).unwrap(),
        );
    }
}
