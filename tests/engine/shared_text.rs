//! Views whose text is shared or long, which is never copied for each row.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, DictionaryArray, ListArray, RecordBatch, StringViewArray, UInt32Array,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, cast, take};
use arrow::datatypes::{DataType, Field};
use datafusion_gpu_sort::device::DeviceSelector;
use datafusion_gpu_sort::engine::{Gpu, SortSpec, Sorter, UnlimitedHost};
use futures::executor::block_on;
use rand::prelude::*;

use crate::harness::{by_first, by_leading, check_batches, check_with, integers, numbered};
use crate::host::TestHost;

const TEXT_BYTES: usize = 1000;

fn texts(count: usize) -> ArrayRef {
    let text = |number: usize| format!("{:0TEXT_BYTES$}", number * 7919 % count);
    Arc::new(StringViewArray::from_iter_values((0..count).map(text)))
}

/// Rows that point into `texts`, as after a join. Some are null.
fn picks(texts: &ArrayRef, rows: usize, seed: u64) -> ArrayRef {
    let mut rng = StdRng::seed_from_u64(seed);
    let pick =
        |_| Some(rng.random_range(0..texts.len() as u32)).filter(|_| rng.random_ratio(9, 10));
    take(texts, &UInt32Array::from_iter((0..rows).map(pick)), None).unwrap()
}

/// A batch of short texts, and then batches that share ten long ones.
fn short_then_shared() -> Vec<RecordBatch> {
    let short = (0..3000).map(|row| format!("a short text, number {row}"));
    let (short, long) = (
        Arc::new(StringViewArray::from_iter_values(short)),
        texts(10),
    );
    let columns = [short as ArrayRef].into_iter();
    let columns = columns.chain((0..9).map(|seed| picks(&long, 3000, seed)));
    (columns.zip(0..))
        .map(|(text, seed)| numbered(vec![integers(3000, 1 << 20, seed), text]))
        .collect()
}

/// The text buffers that the batches hold in column 1, each counted once.
fn held_text_bytes(batches: &[RecordBatch]) -> usize {
    let views = batches
        .iter()
        .map(|batch| match batch.column(1).as_list_opt::<i32>() {
            Some(list) => list.values().as_string_view(),
            None => batch.column(1).as_string_view(),
        });
    let buffers = views.flat_map(|views| views.data_buffers());
    let distinct: HashMap<_, _> = buffers
        .map(|buffer| (buffer.as_ptr(), buffer.len()))
        .collect();
    distinct.values().sum()
}

#[test]
fn a_payload_moves_only_its_views_whatever_the_first_batch_holds() {
    let batches = short_then_shared();
    for limit in [None, Some(15_000)] {
        let spec = SortSpec {
            limit,
            ..by_first(&batches[0])
        };
        let (sorted, metrics) = check_batches(&batches, &spec, &TestHost::new(0, 0));
        assert!(metrics.upload_bytes < 30 * 30_000, "{metrics:?}");
        assert!(metrics.download_bytes < 30 * 30_000, "{metrics:?}");
        assert!(held_text_bytes(&sorted) < 150_000);
    }
}

#[test]
fn a_key_sends_each_distinct_text_once() {
    let batches = Vec::from_iter((0..5).map(|seed| {
        // Each batch has its own copy of the texts.
        let text = picks(&texts(10), 1000, seed);
        numbered(vec![integers(1000, 3, seed), text])
    }));
    let spec = by_leading(&batches[0], 2, SortOptions::default().desc());
    let (sorted, metrics) = check_batches(&batches, &spec, &TestHost::unlimited());
    assert!(
        metrics.upload_bytes < 8 * 5000 + 11 * TEXT_BYTES,
        "{metrics:?}"
    );
    assert!(held_text_bytes(&sorted) <= 5 * 10 * TEXT_BYTES);
}

#[test]
fn text_that_only_different_batches_share_stays_on_the_host() {
    let long = texts(1000);
    let batch = |seed| numbered(vec![integers(500, 1 << 20, seed), picks(&long, 500, seed)]);
    let batches = Vec::from_iter((0..60).map(batch));
    let (sorted, _) = check_batches(&batches, &by_first(&batches[0]), &TestHost::new(0, 0));
    assert!(held_text_bytes(&sorted) < 4 * 1000 * TEXT_BYTES);
}

#[test]
fn text_inside_lists_stays_shared() {
    let field = Arc::new(Field::new_list_field(DataType::Utf8View, true));
    let offsets = OffsetBuffer::from_lengths((0..3000).map(|row| row % 3));
    let lists = ListArray::new(field, offsets, picks(&texts(10), 3000, 1), None);
    let batches = [numbered(vec![integers(3000, 100, 1), Arc::new(lists)])];
    let (sorted, _) = check_batches(&batches, &by_first(&batches[0]), &TestHost::unlimited());
    assert!(held_text_bytes(&sorted) <= 10 * TEXT_BYTES);
}

#[test]
fn text_stays_shared_through_merges_and_spills() {
    let batches = short_then_shared();
    for (pool, limit) in [(usize::MAX, 3 << 18), (0, 1 << 20)] {
        let spec = SortSpec {
            device_memory_limit: Some(limit + 1),
            ..by_first(&batches[0])
        };
        let host = TestHost::new(pool, 50);
        let (sorted, metrics) = check_batches(&batches, &spec, &host);
        assert!(metrics.device_sorts > 2 && (host.files.peak() > 0) == (pool == 0));
        assert!(held_text_bytes(&sorted) < 30_000 * TEXT_BYTES / 10);
    }
}

#[test]
fn long_text_stays_on_the_host_unless_memory_is_limited() {
    let batches = [numbered(vec![integers(4000, 1 << 20, 1), texts(4000)])];
    let spec = by_first(&batches[0]);
    let (_, metrics) = check_with(&batches, &spec, Arc::new(UnlimitedHost));
    assert!(metrics.upload_bytes < 30 * 4000, "{metrics:?}");
    let (_, metrics) = check_batches(&batches, &spec, &TestHost::new(0, 0));
    assert!(metrics.upload_bytes > 4000 * TEXT_BYTES, "{metrics:?}");
}

#[test]
fn a_few_rows_do_not_hold_the_text_of_all() {
    let batches = [numbered(vec![integers(4000, 1 << 20, 1), texts(4000)])];
    let spec = SortSpec {
        limit: Some(100),
        ..by_first(&batches[0])
    };
    let (sorted, _) = check_with(&batches, &spec, Arc::new(UnlimitedHost));
    assert_eq!(held_text_bytes(&sorted), 100 * TEXT_BYTES);
}

#[test]
fn batches_over_different_texts_may_take_turns() {
    let sets = [texts(1000), texts(1001)];
    let batches = Vec::from_iter((0..40).map(|seed| {
        let text = picks(&sets[seed as usize % 2], 500, seed);
        numbered(vec![integers(500, 1 << 20, seed), text])
    }));
    let (sorted, _) = check_batches(&batches, &by_first(&batches[0]), &TestHost::new(0, 0));
    assert!(held_text_bytes(&sorted) < 8 * 1000 * TEXT_BYTES);
}

#[test]
fn rows_that_pass_a_limit_still_share_their_text() {
    let long = texts(2000);
    let batch = |seed| {
        numbered(vec![
            integers(4000, 1 << 20, seed),
            picks(&long, 4000, seed),
        ])
    };
    let batches = Vec::from_iter((0..40).map(batch));
    let spec = SortSpec {
        limit: Some(20_000),
        ..by_first(&batches[0])
    };
    let (sorted, _) = check_batches(&batches, &spec, &TestHost::unlimited());
    assert!(held_text_bytes(&sorted) < 3 * 2000 * TEXT_BYTES);
}

#[test]
fn all_runs_reserve_a_dictionary_once() {
    let values = cast(&texts(4000), &DataType::Utf8).unwrap();
    let batches = Vec::from_iter((0..20).map(|seed| {
        let codes = DictionaryArray::new(UInt32Array::from_iter_values(0..3000), values.clone());
        numbered(vec![integers(3000, 1 << 20, seed), Arc::new(codes)])
    }));
    let spec = SortSpec {
        device_memory_limit: Some((1 << 20) + 77),
        ..by_first(&batches[0])
    };
    let host = TestHost::new(3 * 4000 * TEXT_BYTES, 0);
    let (_, metrics) = check_batches(&batches, &spec, &host);
    assert!(metrics.device_sorts > 4, "{metrics:?}");
}

#[test]
fn a_list_of_no_items_spills_beside_shared_text() {
    let (long, field) = (texts(10), Field::new_list_field(DataType::Utf8View, true));
    let empty = new_null_array(&DataType::FixedSizeList(field.into(), 0), 600);
    let batch = |seed| {
        numbered(vec![
            integers(600, 1 << 20, seed),
            picks(&long, 600, seed),
            empty.clone(),
        ])
    };
    let batches = Vec::from_iter((0..12).map(batch));
    let spec = SortSpec {
        device_memory_limit: Some(1 << 18),
        ..by_first(&batches[0])
    };
    let host = TestHost::new(0, 50);
    check_batches(&batches, &spec, &host);
    assert!(host.files.peak() > 0);
}

#[test]
fn under_a_memory_limit_views_let_go_of_text_that_they_do_not_use() {
    let long = texts(1000);
    let text = long.as_string_view().data_buffers()[0].clone();
    // What `substr` gives: short views over all the buffers of its argument.
    let short = StringViewArray::from_iter_values((0..1000).map(|row| row.to_string()));
    let short = StringViewArray::new(short.views().clone(), vec![text.clone()], None);
    drop(long);
    let batch = numbered(vec![integers(1000, 1 << 20, 1), Arc::new(short)]);
    let gpu = block_on(Gpu::open(&DeviceSelector::Auto)).unwrap();
    let sorter = Sorter::new(&gpu, by_first(&batch), TestHost::unlimited()).unwrap();
    block_on(sorter.input().push(batch)).unwrap();
    assert_eq!(text.strong_count(), 1);
}
