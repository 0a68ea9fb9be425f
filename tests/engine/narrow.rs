//! Integers that cross the link in fewer bytes than their type has.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, StringArray};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, TimeUnit};
use rand::prelude::*;

use crate::harness::{by_first, by_leading, check, integers, numbered};
use crate::host::TestHost;

#[test]
fn only_the_bytes_that_vary_cross_the_link() {
    const ROWS: usize = 60_000;
    let prices = cast(&integers(ROWS, 500, 2), &DataType::Decimal128(15, 2)).unwrap();
    let table = numbered(vec![integers(ROWS, 256, 1), prices]);
    let metrics = check(&table, &by_first(&table), &TestHost::unlimited());
    assert_eq!(metrics.upload_bytes / ROWS, 1 + 2 + 2);
    assert_eq!(metrics.download_bytes / ROWS, 1 + 2 + 2);
}

/// Stretches of rows, each with a spread and a place of its own, so that chunks differ in width.
fn stretches(rng: &mut StdRng, rows: usize) -> ArrayRef {
    let bits = *[7, 15, 31, 63].choose(rng).unwrap();
    let stretch = |_| {
        let spread = i64::MAX >> (63 - rng.random_range(0..=bits));
        let least = rng.random_range(-spread..=0) << rng.random_range(0..2);
        let values = (0..rows / 4).map(|_| least.saturating_add(rng.random_range(0..=spread)));
        values.collect::<Vec<_>>()
    };
    Arc::new(Int64Array::from_iter_values((0..4).flat_map(stretch)))
}

#[test]
fn chunks_of_any_width_make_one_column() {
    let types = [
        DataType::Int16,
        DataType::UInt16,
        DataType::Int32,
        DataType::UInt32,
        DataType::Int64,
        DataType::UInt64,
        DataType::Decimal128(38, 0),
        DataType::Timestamp(TimeUnit::Nanosecond, None),
    ];
    for seed in 0..24 {
        let rng = &mut StdRng::seed_from_u64(seed);
        // A value that does not fit its type becomes a null.
        let column = |data_type| cast(&stretches(rng, 4000), data_type).unwrap();
        let mut columns: Vec<_> = types.iter().map(column).collect();
        columns.rotate_left(seed as usize % types.len());
        let table = numbered(columns);
        let mut spec = by_leading(&table, 2, SortOptions::new(rng.random(), rng.random()));
        spec.device_memory_limit = Some(4 << 20);
        println!("seed {seed}");
        check(&table, &spec, &TestHost::unlimited());
    }
}

#[test]
fn a_decimal_past_64_bits_sorts_among_narrowed_ones() {
    let value = |row: i128| {
        if row == 3999 {
            -1 << 64
        } else {
            row % 200 - 100
        }
    };
    let table = numbered(vec![Arc::new(Decimal128Array::from_iter_values(
        (0..4000).map(value),
    ))]);
    let mut spec = by_first(&table);
    spec.device_memory_limit = Some(1 << 20);
    let metrics = check(&table, &spec, &TestHost::unlimited());
    assert!(metrics.upload_bytes < 4000 * 10, "{metrics:?}");
}

#[test]
fn a_batch_that_spans_several_slots_is_widened_in_each() {
    let texts = StringArray::from_iter_values(std::iter::repeat_n("x".repeat(250), 8192));
    // The text nearly fills the first slot, and the numbers after it run into the second.
    let table = numbered(vec![Arc::new(texts), integers(8192, 1 << 32, 1)]);
    let metrics = check(&table, &by_first(&table), &TestHost::unlimited());
    assert_eq!(metrics.download_bytes / 8192, 4 + 250 + 4 + 2);
}
