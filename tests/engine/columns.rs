//! Nested columns and dictionaries, which the device gathers at any depth.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DictionaryArray, Int8Array, Int32Array, ListArray,
    RecordBatch, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type};
use datafusion_gpu_sort::engine::{MetricsSnapshot, SortSpec};
use rand::prelude::*;

use crate::harness::{by_first, check, check_batches, integers, numbered};
use crate::host::TestHost;
use crate::random::{Spread, all_types, layered_types};

fn random_type(rng: &mut StdRng, depth: usize) -> DataType {
    let mut field = |name: &str| Arc::new(Field::new(name, random_type(rng, depth - 1), true));
    match depth {
        0 => [all_types(), layered_types()]
            .concat()
            .choose(rng)
            .unwrap()
            .clone(),
        _ => {
            let (a, b) = (field("a"), field("b"));
            match rng.random_range(0..5) {
                0 => DataType::List(a),
                1 => DataType::LargeList(a),
                2 => DataType::FixedSizeList(a, rng.random_range(1..4)),
                3 => DataType::Struct([a, b].into()),
                _ => {
                    let key = Field::new("key", DataType::Utf8View, false);
                    let map = Field::new_map("", "entries", key, a, false, true);
                    map.data_type().clone()
                }
            }
        }
    }
}

/// Batches of `rows` rows with a key, a payload of each type and the row's number.
fn random_batches(types: &[DataType], lengths: &[usize], rng: &mut StdRng) -> Vec<RecordBatch> {
    let spreads = Vec::from_iter(types.iter().map(|_| Spread::random(rng)));
    let batch = |&rows: &usize| {
        let key = integers(rows, 500, rng.random());
        let payloads = types.iter().zip(&spreads);
        let payloads = payloads.map(|(data_type, spread)| spread.array(data_type, rows, rng));
        numbered([key].into_iter().chain(payloads).collect())
    };
    lengths.iter().map(batch).collect()
}

#[test]
fn random_trees_come_back_whole() {
    for seed in 0..60 {
        println!("seed {seed}");
        let rng = &mut StdRng::seed_from_u64(seed);
        let types = [0, 1, 2].map(|depth| random_type(rng, depth + seed as usize % 2));
        let lengths = [(); 4].map(|()| *[1, 2, 70, 300].choose(rng).unwrap());
        let batches = random_batches(&types, &lengths, rng);
        let spec = SortSpec {
            batch_size: *[50, 8192].choose(rng).unwrap(),
            limit: rng.random_ratio(1, 5).then_some(100),
            device_memory_limit: rng.random_ratio(1, 3).then_some(1 << 19),
            ..by_first(&batches[0])
        };
        let host = TestHost::new(*[0, usize::MAX].choose(rng).unwrap(), 50);
        let (_, metrics) = check_batches(&batches, &spec, &host);
        assert!(metrics.device_sorts > 0);
    }
}

/// Small enough to run under a race checker. Its tiles share the words of their bitmaps.
#[test]
fn each_kind_of_nested_column_in_one_small_sort() {
    let leaves = [
        DataType::Boolean,
        DataType::Int64,
        DataType::FixedSizeBinary(21),
        DataType::Utf8,
        DataType::Utf8View,
        DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
        DataType::new_fixed_size_list(DataType::Float32, 2, true),
        DataType::new_large_list(DataType::Int8, true),
    ];
    let fields =
        (leaves.into_iter().zip(0..)).map(|(leaf, at)| Field::new(format!("f{at}"), leaf, true));
    let list = DataType::new_list(DataType::Struct(fields.collect()), true);
    let batches = random_batches(&[list], &[700, 600], &mut StdRng::seed_from_u64(3));
    check_batches(&batches, &by_first(&batches[0]), &TestHost::unlimited());
}

fn list_of(items: ArrayRef, lengths: impl IntoIterator<Item = usize>) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Arc::new(ListArray::new(
        field,
        OffsetBuffer::from_lengths(lengths),
        items,
        None,
    ))
}

#[test]
fn a_few_long_lists_among_empty_ones() {
    let lengths = (0..3000).map(|row| if row % 1000 == 7 { 20_001 } else { 0 });
    let bits =
        BooleanArray::from_iter((0..60_003).map(|item| (item % 7 > 0).then_some(item % 3 == 0)));
    let empty = StructArray::new_empty_fields(60_003, None);
    let lists =
        [Arc::new(bits) as ArrayRef, Arc::new(empty)].map(|items| list_of(items, lengths.clone()));
    let table = numbered([&[integers(3000, 100, 1)][..], &lists].concat());
    check(&table, &by_first(&table), &TestHost::unlimited());
}

fn cities(rows: usize, distinct: usize) -> ArrayRef {
    let names =
        StringArray::from_iter_values((0..distinct).map(|city| format!("city number {city}")));
    let keys = Int32Array::from_iter_values((0..rows).map(|row| (row * 7919 % distinct) as i32));
    Arc::new(DictionaryArray::new(keys, Arc::new(names)))
}

fn nested_table(rows: usize) -> RecordBatch {
    let tags = list_of(cities(3 * rows, 5000), std::iter::repeat_n(3, rows));
    let fields = [("id", integers(rows, 1 << 40, 2)), ("tags", tags)];
    let record = Arc::new(StructArray::try_from(fields.to_vec()).unwrap());
    numbered(vec![integers(rows, 1000, 1), record, cities(rows, 300)])
}

fn assert_within_estimate(metrics: &MetricsSnapshot) {
    assert_eq!(metrics.device_sorts, 1);
    assert!(
        metrics.peak_device_bytes <= metrics.estimated_device_bytes,
        "{metrics:?}"
    );
}

#[test]
fn nested_columns_that_fit_the_device_need_neither_host_memory_nor_disk() {
    let table = nested_table(250_000);
    let metrics = check(&table, &by_first(&table), &TestHost::new(0, 0));
    assert_within_estimate(&metrics);
    // The key, the id, an offset, four dictionary keys and the row's number.
    assert_eq!(
        metrics.download_bytes / table.num_rows(),
        2 + 8 + 4 + 4 * 2 + 4
    );
}

#[test]
fn the_estimate_bounds_the_device_memory_of_any_key() {
    let rng = &mut StdRng::seed_from_u64(5);
    for key_type in [
        DataType::Boolean,
        DataType::Decimal256(76, 0),
        DataType::Utf8View,
        DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into()),
        DataType::new_list(DataType::Int8, true),
    ] {
        let table = numbered(vec![Spread::random(rng).array(&key_type, 30_000, rng)]);
        // With a small budget, the memory for gathering does not hide the rest.
        let spec = SortSpec {
            device_memory_limit: Some(25 << 20),
            ..by_first(&table)
        };
        assert_within_estimate(&check(&table, &spec, &TestHost::unlimited()));
    }
}

#[test]
fn one_dictionary_comes_back_as_it_was() {
    let table = numbered(vec![integers(20_000, 1000, 1), cities(20_000, 300)]);
    let values = |batch: &RecordBatch| batch.column(1).as_any_dictionary().values().to_data();
    let halves = [table.slice(0, 9000), table.slice(9000, 11_000)];
    let (sorted, _) = check_batches(&halves, &by_first(&table), &TestHost::unlimited());
    assert!(
        sorted
            .iter()
            .all(|batch| values(batch).ptr_eq(&values(&table)))
    );
}

#[test]
fn dictionaries_that_differ_are_merged_where_their_keys_allow() {
    let narrow = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    for (shift, distinct) in [(5, 100 + 3 * 5), (100, 400)] {
        let batches = Vec::from_iter((0..4).map(|batch| {
            let names = (0..4000).map(|row| format!("name {}", batch * shift + row % 100));
            let names = cast(&StringArray::from_iter_values(names), &narrow).unwrap();
            let lists = list_of(Arc::clone(&names), std::iter::repeat_n(1, 4000));
            numbered(vec![integers(4000, 1000, batch), names, lists])
        }));
        let (sorted, _) = check_batches(&batches, &by_first(&batches[0]), &TestHost::unlimited());
        let sizes = sorted
            .iter()
            .map(|batch| batch.column(1).as_any_dictionary().values().len());
        match distinct <= 128 {
            true => assert_eq!(Vec::from_iter(sizes), [distinct; 2]),
            false => assert!(sizes.max().unwrap() <= 128),
        }
    }
}

#[test]
fn dictionaries_that_are_as_large_as_the_input_spill() {
    let batches = Vec::from_iter((0..200).map(|batch| {
        let texts = (0..100).map(|row| format!("{:01000}", batch * 100 + row));
        let texts = Arc::new(StringArray::from_iter_values(texts));
        let column = DictionaryArray::new(Int8Array::from_iter_values(0..100), texts);
        numbered(vec![integers(100, 1000, batch), Arc::new(column)])
    }));
    let host = TestHost::new(1 << 20, 50);
    check_batches(&batches, &by_first(&batches[0]), &host);
    assert!(host.files.peak() > 1);
}

#[test]
fn lists_spill_from_a_small_device() {
    let lists = (0..20_000).map(|row| Some([Some(row); 20]));
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(lists);
    let table = numbered(vec![integers(20_000, 100, 6), Arc::new(lists)]);
    let spec = SortSpec {
        device_memory_limit: Some(7 << 19),
        ..by_first(&table)
    };
    let host = TestHost::new(1 << 20, 50);
    assert!(check(&table, &spec, &host).peak_device_bytes <= 7 << 19);
    assert!(host.files.peak() > 1);
}
