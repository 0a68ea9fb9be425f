//! Keys that take every way through the sorting loop. Ties must keep their input order.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int8Array, Int64Array,
    RecordBatch, StringViewArray,
};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::DataType;
use datafusion_gpu_sort::Error;
use futures::TryStreamExt;
use futures::executor::block_on;
use rand::prelude::*;

use crate::harness::{assert_sorted, by_first, by_leading, check, integers, numbered, sorter};
use crate::host::TestHost;

fn pick<T: Clone>(rng: &mut StdRng, rows: usize, values: &[T]) -> Vec<Option<T>> {
    (0..rows)
        .map(|_| {
            values
                .choose(rng)
                .cloned()
                .filter(|_| rng.random_ratio(7, 8))
        })
        .collect()
}

const COLUMN_KINDS: usize = 8;
const DEEP_TEXTS: usize = 5;

fn column_of(kind: usize, rng: &mut StdRng, rows: usize) -> ArrayRef {
    let deep = |tail: &str| format!("{}{tail}", "deep".repeat(40));
    let texts = ["", "a", "twelve bytes", "thirteen byte"]
        .map(String::from)
        .into_iter()
        .chain(["", "a", "b"].map(deep));
    let texts = StringViewArray::from(pick(rng, rows, &texts.collect::<Vec<_>>()));
    match kind {
        0 => Arc::new(Int64Array::from(pick(
            rng,
            rows,
            &[i64::MIN, -1, 0, i64::MAX],
        ))),
        1 => Arc::new(Float64Array::from(pick(
            rng,
            rows,
            &[-f64::NAN, -1.5, -0.0, 0.0, f64::INFINITY, f64::NAN],
        ))),
        2 => Arc::new(Decimal128Array::from(pick(
            rng,
            rows,
            &[-(1 << 100), -1, 1, 1 << 64],
        ))),
        3 => Arc::new(BooleanArray::from(pick(rng, rows, &[false, true]))),
        4 => Arc::new(BinaryArray::from(pick::<&[u8]>(
            rng,
            rows,
            &[b"p", b"p\0", b"p\0\0", b"p\xff", b"p12345678\0"],
        ))),
        DEEP_TEXTS => Arc::new(texts),
        6 => cast(
            &cast(&texts, &DataType::Utf8).unwrap(),
            &DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into()),
        )
        .unwrap(),
        _ => integers(rows, 1 << rng.random_range(0..62), rng.random()),
    }
}

#[test]
fn random_keys_sort_stably() {
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (rows, keys) = (
            *[1, 2, 255, 256, 257, 3000, 9000].choose(rng).unwrap(),
            rng.random_range(1..5),
        );
        let table = numbered(
            (0..keys)
                .map(|_| column_of(rng.random_range(0..COLUMN_KINDS), rng, rows))
                .collect(),
        );
        let mut spec = by_first(&table);
        spec.keys = by_leading(&table, keys, SortOptions::default()).keys;
        spec.keys
            .iter_mut()
            .for_each(|key| key.options = SortOptions::new(rng.random(), rng.random()));
        spec.batch_size = *[37, 1024, 8192].choose(rng).unwrap();
        spec.limit = rng
            .random_ratio(1, 4)
            .then(|| rng.random_range(0..rows + 2));
        println!("seed {seed}");
        check(&table, &spec, &TestHost::unlimited());
    }
}

/// Small enough to run under a race checker, and it reaches every kernel that orders or gathers.
#[test]
fn each_kind_of_column_in_one_small_sort() {
    let rng = &mut StdRng::seed_from_u64(2);
    let mut columns: Vec<_> = (0..COLUMN_KINDS)
        .map(|kind| column_of(kind, rng, 300))
        .collect();
    columns.swap(0, DEEP_TEXTS);
    let table = numbered(columns);
    check(
        &table,
        &by_leading(&table, 2, SortOptions::default()),
        &TestHost::unlimited(),
    );
}

#[test]
fn more_keys_than_the_words_hold() {
    let rng = &mut StdRng::seed_from_u64(1);
    let mostly_equal = |_| {
        Arc::new(Int64Array::from_iter_values((0..2000).map(|_| {
            if rng.random_ratio(1, 20) {
                i64::MIN
            } else {
                i64::MAX
            }
        }))) as _
    };
    let table = numbered((0..24).map(mostly_equal).collect());
    check(
        &table,
        &by_leading(&table, 24, SortOptions::default()),
        &TestHost::unlimited(),
    );
}

#[test]
fn no_rows_give_no_batch() {
    let table = numbered(vec![integers(0, 1, 0)]);
    assert_eq!(
        check(&table, &by_first(&table), &TestHost::unlimited()).device_sorts,
        0
    );
}

#[test]
fn a_batch_of_other_types_is_refused() {
    let table = numbered(vec![integers(3, 9, 0)]);
    let other: RecordBatch = numbered(vec![Arc::new(Int8Array::from(vec![1]))]);
    let pushed = block_on(
        sorter(&by_first(&table), &TestHost::unlimited())
            .input()
            .push(other),
    );
    assert!(matches!(pushed, Err(Error::InvalidArgument(_))));
}

#[test]
fn rows_of_an_unfinished_input_are_sorted_and_later_ones_are_refused() {
    let table = numbered(vec![integers(1000, 50, 1)]);
    let spec = by_first(&table);
    let sorter = sorter(&spec, &TestHost::unlimited());
    block_on(async {
        let mut input = sorter.input();
        input.push(table.clone()).await.unwrap();
        let sorted: Vec<_> = sorter.finish().await.unwrap().try_collect().await.unwrap();
        assert_sorted(&table, &spec, &sorted);
        let error = input.push(table.clone()).await.unwrap_err();
        assert!(error.to_string().contains("has finished"), "{error}");
    });
}
