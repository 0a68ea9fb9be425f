//! Inputs on which other sorts, or DataFusion's TopK, have given wrong answers.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, DictionaryArray, Float64Array, Int8Array, Int32Array, ListArray, RunArray,
    StringArray, StructArray, UnionArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Int8Type, Int32Type, Int64Type, UnionFields};

use crate::harness::{Answer, Session, batch, numbers};
use crate::oracle::{assert_equal, encode, whole_rows};

fn integers(values: &[Option<i32>]) -> ArrayRef {
    Arc::new(Int32Array::from(values.to_vec()))
}

fn floats(values: &[f64]) -> ArrayRef {
    Arc::new(Float64Array::from(values.to_vec()))
}

fn lists(values: &[Option<&[Option<i32>]>]) -> ArrayRef {
    let values = values.iter().map(|list| list.map(<[_]>::to_vec));
    Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(values))
}

fn assert_bits(answer: &Answer, expected: &[f64]) {
    let bits = |values: &[f64]| {
        values
            .iter()
            .map(|value| value.to_bits())
            .collect::<Vec<_>>()
    };
    let column = answer.column(0);
    assert!(
        bits(column.as_primitive::<Float64Type>().values()) == bits(expected),
        "{column:?}"
    );
}

#[tokio::test]
async fn desc_does_not_move_nulls() {
    let session = Session::new().keys([integers(&[Some(1), None, Some(2)])]);
    let answer = session
        .on_gpu("SELECT k FROM t ORDER BY k DESC NULLS LAST LIMIT 1")
        .await;
    assert_eq!(&answer.column(0), &integers(&[Some(2)]));

    let (a, b) = (
        integers(&[None, Some(8), Some(9)]),
        integers(&[Some(1), Some(2), Some(3)]),
    );
    let session = Session::new().table(vec![vec![batch([("a", a), ("b", b)])]]);
    let answer = session
        .on_gpu("SELECT a FROM t ORDER BY a DESC NULLS LAST, b DESC NULLS LAST")
        .await;
    assert_eq!(&answer.column(0), &integers(&[Some(9), Some(8), None]));
}

#[tokio::test]
async fn nans_are_at_the_ends_at_every_size() {
    for rows in [50, 500, 500_000] {
        let middle = (0..rows - 2).map(f64::from);
        let sorted: Vec<_> = [-f64::NAN]
            .into_iter()
            .chain(middle)
            .chain([f64::NAN])
            .collect();
        let scattered: Vec<_> = (0..sorted.len())
            .map(|n| sorted[(n * 7919 + 3) % sorted.len()])
            .collect();
        let session = Session::new().keys([floats(&scattered)]);
        assert_bits(&session.on_gpu("SELECT k FROM t ORDER BY k").await, &sorted);
    }
}

#[tokio::test]
async fn every_bit_of_a_key_comes_back() {
    let nan = |payload: u64| f64::from_bits(f64::INFINITY.to_bits() + payload);
    let session =
        Session::new().keys([floats(&[2.0, nan(9), -0.0, -nan(1), 0.0, nan(2), -nan(5)])]);
    let answer = session.on_gpu("SELECT k FROM t ORDER BY k").await;
    assert_bits(&answer, &[-nan(5), -nan(1), -0.0, 0.0, 2.0, nan(2), nan(9)]);
}

#[tokio::test]
async fn a_list_follows_its_prefixes() {
    let session = Session::new().keys([lists(&[
        Some(&[Some(4), None]),
        Some(&[Some(4)]),
        Some(&[]),
    ])]);
    let answer = session.on_gpu("SELECT k FROM t ORDER BY k").await;
    assert_eq!(
        &answer.column(0),
        &lists(&[Some(&[]), Some(&[Some(4)]), Some(&[Some(4), None])])
    );
}

#[tokio::test]
async fn nulls_last_holds_at_every_depth() {
    let (one, two) = (Some(1), Some(2));
    let sorted: [Option<&[_]>; 7] = [
        Some(&[two]),
        Some(&[one, two]),
        Some(&[one, None]),
        Some(&[one]),
        Some(&[None]),
        Some(&[]),
        None,
    ];
    let session = Session::new().keys([
        lists(&sorted[4..]),
        lists(&sorted[2..4]),
        lists(&sorted[..2]),
    ]);
    let answer = session
        .on_gpu("SELECT k FROM t ORDER BY k DESC NULLS LAST")
        .await;
    assert_eq!(&answer.column(0), &lists(&sorted));
}

#[tokio::test]
async fn rows_without_columns_are_counted() {
    let session = Session::new().table(numbers(5));
    let no_columns = session
        .ctx
        .table("t")
        .await
        .unwrap()
        .select_columns(&[])
        .unwrap();
    session
        .ctx
        .register_table("bare", no_columns.into_view())
        .unwrap();
    assert_eq!(
        session
            .run("SELECT FROM bare ORDER BY 'constant'")
            .await
            .rows(),
        5
    );
    let answer = session.on_gpu("SELECT FROM bare ORDER BY random()").await;
    assert_eq!((answer.schema.fields().len(), answer.rows()), (0, 5));
}

#[tokio::test]
async fn a_plan_can_run_twice() {
    let sql = "WITH RECURSIVE r AS (
            SELECT 7 AS v UNION ALL (SELECT v FROM r ORDER BY v LIMIT 1))
        SELECT v FROM r LIMIT 4";
    let answer = Session::new().run(sql).await;
    assert!(answer.plan.contains("GpuSortExec"));
    assert_eq!(
        answer.column(0).as_primitive::<Int64Type>().values(),
        &[7; 4]
    );
    // The steps run on copies of the plan, which keep their metrics to themselves.
    let no_gpu = Session::new().set("gpu_sort.device", "hip:99");
    assert!(no_gpu.error(sql).await.contains("hip:99"));
}

#[tokio::test]
async fn a_key_may_be_an_expression() {
    let (a, b) = (
        integers(&[1, 2, 3].map(Some)),
        integers(&[9, 2, 7].map(Some)),
    );
    let session = Session::new().table(vec![vec![batch([("a", a), ("b", b)])]]);
    let answer = session.on_gpu("SELECT a, b FROM t ORDER BY b - a").await;
    assert_eq!(&answer.column(0), &integers(&[2, 3, 1].map(Some)));
}

#[tokio::test]
async fn batches_are_cut_so_that_dictionary_keys_fit() {
    let word = |n: i32| format!("{n:03}");
    let dictionary = |words: Vec<String>| -> ArrayRef {
        let keys = Int8Array::from_iter_values((0..100).rev());
        Arc::new(DictionaryArray::new(
            keys,
            Arc::new(StringArray::from(words)),
        ))
    };
    for second in [0, 1] {
        let words = |first: i32| Vec::from_iter((0..100).map(|n| word(2 * n + first)));
        let session = Session::new().keys([dictionary(words(0)), dictionary(words(second))]);
        let answer = session.on_gpu("SELECT k FROM t ORDER BY k").await;
        let sorted = answer.batches.iter().flat_map(|batch| {
            let column = batch.column(0).as_dictionary::<Int8Type>();
            column
                .downcast_dict::<StringArray>()
                .unwrap()
                .into_iter()
                .flatten()
        });
        let mut expected = [words(0), words(second)].concat();
        expected.sort();
        assert_eq!(Vec::from_iter(sorted), expected);
    }
}

/// The words as a dictionary with 8-bit keys, inside each kind of array that can hold one.
fn around_a_dictionary(words: &[String]) -> Vec<ArrayRef> {
    let rows = words.len() as i32;
    let words = words.iter().map(String::as_str);
    let words: ArrayRef = Arc::new(words.collect::<DictionaryArray<Int8Type>>());
    let item = Arc::new(Field::new_list_field(words.data_type().clone(), true));
    let ones = OffsetBuffer::from_lengths(vec![1; words.len()]);
    let list = ListArray::new(item.clone(), ones, words.clone(), None);
    let union = |offsets| -> ArrayRef {
        let fields = [item.clone(), Field::new("n", DataType::Null, true).into()];
        let fields = UnionFields::try_new([3, 1], fields).unwrap();
        let children = vec![words.clone(), new_null_array(&DataType::Null, words.len())];
        let ids = vec![3; words.len()].into();
        Arc::new(UnionArray::try_new(fields, ids, offsets, children).unwrap())
    };
    let mut arrays: Vec<ArrayRef> = vec![
        Arc::new(StructArray::from(vec![(item.clone(), words.clone())])),
        Arc::new(RunArray::try_new(&Int32Array::from_iter_values(1..=rows), &words).unwrap()),
        union(None),
        union(Some((0..rows).collect())),
    ];
    let lists = [
        DataType::List,
        DataType::LargeList,
        DataType::ListView,
        DataType::LargeListView,
        |item| DataType::FixedSizeList(item, 1),
    ];
    arrays.extend(lists.map(|of| cast(&list, &of(item.clone())).unwrap()));
    arrays
}

#[tokio::test]
async fn dictionary_keys_fit_inside_any_type() {
    let rows = |first: i32| {
        let ids = Vec::from_iter((0..100).rev().map(|n| 2 * n + first));
        let words = Vec::from_iter(ids.iter().map(i32::to_string));
        let mut columns = vec![Arc::new(Int32Array::from(ids)) as ArrayRef];
        columns.extend(around_a_dictionary(&words));
        let names = Vec::from_iter((0..columns.len()).map(|n| format!("c{n}")));
        batch(names.iter().map(String::as_str).zip(columns)).slice(1, 99)
    };
    let input = [rows(0), rows(1)];
    let session = Session::new().table(vec![input.to_vec()]);
    for column in 1..input[0].num_columns() {
        let sql = format!("SELECT c0, c{column} FROM t ORDER BY c0");
        let mut expected = encode(&input, &[0, column]);
        expected.sort();
        assert_equal(&whole_rows(&session.on_gpu(&sql).await), &expected, &sql);
    }
}

#[tokio::test]
async fn a_limit_gives_the_rows_of_the_full_sort() {
    let first = "SELECT k FROM t ORDER BY k LIMIT 1";
    let session = Session::new().keys([floats(&[0.0, 0.0]), floats(&[-0.0, -0.0])]);
    assert_bits(&session.on_gpu(first).await, &[-0.0]);
    let session = Session::new().keys([lists(&[Some(&[None])]), lists(&[Some(&[Some(1)])])]);
    assert_eq!(
        &session.on_gpu(first).await.column(0),
        &lists(&[Some(&[Some(1)])])
    );
}

#[tokio::test]
async fn strings_compare_as_bytes_to_their_end() {
    let prefix = "x".repeat(10_000);
    let sorted = ["", "\0", "a", "a\0", "a\0\0", "b", "é"].map(|end| format!("{prefix}{end}"));
    let scattered = [3, 6, 0, 4, 2, 5, 1].map(|n| sorted[n].as_str());
    let session = Session::new().keys([Arc::new(StringArray::from(scattered.to_vec())) as _]);
    let answer = session.on_gpu("SELECT k FROM t ORDER BY k").await;
    assert!(
        answer
            .column(0)
            .as_string::<i32>()
            .iter()
            .flatten()
            .eq(&sorted)
    );
}

#[tokio::test]
async fn a_filter_does_not_make_one_window_call_into_another() {
    let session = Session::new().table(numbers(50));
    for [a, b] in [
        [
            "sum(k) FILTER (WHERE k > 1)",
            "sum(CASE WHEN k > 1 THEN k END)",
        ],
        ["count(*) FILTER (WHERE true)", "count(*)"],
    ] {
        let query = format!(
            "SELECT {a} OVER w AS a, {b} OVER w AS b FROM t WINDOW w AS (ORDER BY id) ORDER BY id"
        );
        let (ours, stock) = (session.run(&query).await, session.stock(&query).await);
        assert_eq!(
            [0, 1].map(|at| ours.column(at)),
            [0, 1].map(|at| stock.column(at))
        );
    }
}
