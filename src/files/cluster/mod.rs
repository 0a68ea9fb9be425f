//! A sort key that keeps rows together which are near in each of several columns.
//!
//! Each column is replaced by its quantile in a sample, so that its range and its skew do not
//! matter. The key is the position of those quantiles along a Hilbert curve.

mod hilbert;
mod quantiles;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::array::{UInt32Array, UInt64Array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility, create_udf, ident};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;

use self::quantiles::{BITS, Quantiles};
use super::key::Key;
use super::memory::MemoryPlan;

pub const MAX_COLUMNS: usize = 4;
/// It puts a quantile within about 0.1% of the rows of where it should be.
const MAX_SAMPLE_ROWS: usize = 1 << 20;

/// Reads the `keys` of `table` once. It has `rows` rows, and at least one.
pub async fn position(
    table: DataFrame,
    keys: &[Key],
    rows: usize,
    memory: &MemoryPlan,
) -> Result<Expr> {
    let columns = Vec::from_iter(keys.iter().map(|key| ident(&key.name)));
    let table = table.select(columns.clone())?;
    let types = Vec::from_iter(
        table
            .schema()
            .fields()
            .iter()
            .map(|it| it.data_type().clone()),
    );
    let mut samples = vec![];
    for (key, data_type) in keys.iter().zip(&types) {
        let options = SortOptions::new(key.descending, key.nulls_first);
        let converter = RowConverter::new(vec![SortField::new_with_options(
            data_type.clone(),
            options,
        )])?;
        samples.push((converter.empty_rows(0, 0), converter));
    }

    let sample_rows = (memory.sort_bytes / 2 / memory.row_bytes).clamp(1, MAX_SAMPLE_ROWS);
    let mut chosen = sampled_rows(rows, rows.div_ceil(sample_rows)).peekable();
    let (mut batches, mut start) = (table.execute_stream().await?, 0);
    while let Some(batch) = batches.try_next().await? {
        let end = start + batch.num_rows();
        let in_batch = std::iter::from_fn(|| chosen.next_if(|&row| row < end));
        let in_batch = UInt32Array::from_iter_values(in_batch.map(|row| (row - start) as u32));
        for ((sample, converter), column) in samples.iter_mut().zip(batch.columns()) {
            converter.append(sample, &[take(column, &in_batch, None)?])?;
        }
        start = end;
    }
    if start != rows {
        return datafusion::common::exec_err!(
            "the source has {start} rows, and its footers list {rows}"
        );
    }

    let axes = Vec::from_iter(
        samples
            .into_iter()
            .map(|(sample, converter)| Quantiles::new(converter, &sample)),
    );
    let function = Arc::new(move |values: &[ColumnarValue]| positions(&axes, values));
    Ok(create_udf(
        "hilbert_position",
        types,
        DataType::UInt64,
        Volatility::Immutable,
        function,
    )
    .call(columns))
}

/// A pseudo-random row out of every `step`. Even steps would miss values of a column that cycles.
fn sampled_rows(rows: usize, step: usize) -> impl Iterator<Item = usize> {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    (0..rows)
        .step_by(step)
        .map(move |first| first + hasher.hash_one(first) as usize % step.min(rows - first))
}

fn positions(axes: &[Quantiles], values: &[ColumnarValue]) -> Result<ColumnarValue> {
    let columns = axes.iter().zip(ColumnarValue::values_to_arrays(values)?);
    let columns: Vec<_> = columns
        .map(|(axis, values)| axis.of(values))
        .collect::<Result<_>>()?;
    let positions = (0..columns[0].len()).map(|row| {
        let mut point: [u32; MAX_COLUMNS] =
            std::array::from_fn(|axis| columns.get(axis).map_or(0, |it| it[row]));
        hilbert::position(&mut point[..columns.len()], BITS)
    });
    Ok(ColumnarValue::Array(Arc::new(
        UInt64Array::from_iter_values(positions),
    )))
}
