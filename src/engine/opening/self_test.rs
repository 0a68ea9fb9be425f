//! Sorts rows whose order is known, through every program that opening a GPU compiles.
//!
//! A compiler that we have never tested may build wrong kernels and report no error.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, ListArray, RecordBatch, StringViewArray,
    UInt64Array,
};
use arrow::compute::{SortOptions, concat_batches};
use arrow::datatypes::{Field, Int32Type};
use futures::TryStreamExt;

use crate::Result;
use crate::engine::gpu::Gpu;
use crate::engine::host::UnlimitedHost;
use crate::engine::sort_key::SortKey;
use crate::engine::sorter::Sorter;
use crate::engine::spec::SortSpec;
use crate::engine::window_spec::{
    FrameBound, FunctionKind, Ranking, Step, Window, WindowFunction, WindowRows,
};

/// More than one block of any sort holds.
const ROWS: i32 = 20_000;
const GROUP_ROWS: i32 = 100;

// The columns of `table`.
const NUMBER: usize = 0;
const FALLING: usize = 1;
const GROUP: usize = 2;
const TEXT: usize = 3;
const AMOUNT: usize = 4;

/// The rows that belong at these places of the output.
fn table(places: &[i32]) -> Result<RecordBatch> {
    let places = || places.iter().copied();
    let text = |place: i32| format!("{:04}-{:020}", place % GROUP_ROWS / 10, place % 10);
    let list =
        |place: i32| (place % 7 > 0).then(|| (0..place % 4).map(move |item| Some(place + item)));
    let columns: [ArrayRef; 6] = [
        Arc::new(Int32Array::from_iter_values(
            places().map(|place| place - 99),
        )),
        Arc::new(Float64Array::from_iter_values(
            places().map(|place| 999.0 - f64::from(place) / 7.0),
        )),
        Arc::new(Int32Array::from_iter(places().map(|place| {
            Some(place / GROUP_ROWS).filter(|&group| group > 0)
        }))),
        Arc::new(StringViewArray::from_iter_values(places().map(text))),
        Arc::new(Int64Array::from_iter_values(places().map(i64::from))),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
            places().map(list),
        )),
    ];
    let named = columns.into_iter().map(|column| ("", column, true));
    Ok(RecordBatch::try_from_iter_with_nullable(named)?)
}

/// Functions over each group, with their results.
fn functions(group: SortKey) -> [(Step, ArrayRef); 3] {
    let first_of = |place: i64| place - place % i64::from(GROUP_ROWS);
    let places = || 0..i64::from(ROWS);
    let numbers = places().map(|place| (place - first_of(place) + 1) as u64);
    let sums = places().map(|place| (first_of(place)..=place).sum());
    let results: [(_, ArrayRef); 3] = [
        (
            FunctionKind::Ranking(Ranking::RowNumber),
            Arc::new(UInt64Array::from_iter_values(numbers)),
        ),
        (
            FunctionKind::Sum,
            Arc::new(Int64Array::from_iter_values(sums)),
        ),
        (
            FunctionKind::Min,
            Arc::new(Int64Array::from_iter_values(places().map(first_of))),
        ),
    ];
    results.map(|(kind, result)| {
        let function = WindowFunction {
            field: Field::new("", result.data_type().clone(), true).into(),
            kind,
            argument: Some(AMOUNT),
            skips_nulls: true,
            filter: None,
            partition_by: vec![group],
            order_by: Vec::new(),
            frame: [FrameBound::Unbounded, FrameBound::Rows(0)],
        };
        (Step::Function(function.into()), result)
    })
}

pub(super) async fn passes(gpu: &Gpu) -> Result<bool> {
    let input = table(&Vec::from_iter((0..ROWS).map(|row| row * 7919 % ROWS)))?;
    let sorted = table(&Vec::from_iter(0..ROWS))?;
    let key = |column, descending| SortKey {
        column,
        options: SortOptions::new(descending, true),
    };
    let by = |keys| SortSpec::new(input.schema(), keys);
    let (steps, results): (Vec<_>, Vec<_>) = functions(key(GROUP, false)).into_iter().unzip();
    let windowed = SortSpec {
        window: Some(Window {
            steps,
            rows: WindowRows::All,
        }),
        ..by(vec![key(GROUP, false), key(TEXT, false)])
    };
    // Words of 32 bits, words of 64, and ties that take further words.
    for (spec, results) in [
        (by(vec![key(NUMBER, false)]), Vec::new()),
        (by(vec![key(FALLING, true)]), Vec::new()),
        (windowed, results),
    ] {
        let schema = spec.output_schema();
        let sorter = Sorter::new(gpu, spec, Arc::new(UnlimitedHost))?;
        sorter.input().push(input.clone()).await?;
        let output: Vec<_> = sorter.finish().await?.try_collect().await?;
        // Wrong offsets must not be followed.
        let mut arrays = output.iter().flat_map(RecordBatch::columns);
        if arrays.any(|array| array.to_data().validate_full().is_err())
            || concat_batches(&schema, &output)?.columns() != [sorted.columns(), &results].concat()
        {
            return Ok(false);
        }
    }
    Ok(true)
}
