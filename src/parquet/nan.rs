//! Keeps the statistics of floats true in the presence of NaN.
//!
//! Parquet's bounds leave out NaN, so `[4, NaN]` would have 4 for both, and DataFusion would read
//! that as `[4, 4]`.

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{DataType, Float16Type, Float32Type, Float64Type};
use datafusion::common::Result;
use datafusion::parquet::column::writer::ColumnCloseResult;

pub fn has_nan(leaf: &ArrayRef) -> bool {
    fn among<T: ArrowPrimitiveType>(leaf: &ArrayRef, is_nan: impl Fn(T::Native) -> bool) -> bool {
        let floats = leaf.as_primitive::<T>();
        // The first pass is quick, and also sees what lies under the nulls.
        (floats.values().iter()).fold(false, |found, &value| found | is_nan(value))
            && floats.iter().flatten().any(is_nan)
    }
    match leaf.data_type() {
        DataType::Float16 => among::<Float16Type>(leaf, |value| value.is_nan()),
        DataType::Float32 => among::<Float32Type>(leaf, f32::is_nan),
        DataType::Float64 => among::<Float64Type>(leaf, f64::is_nan),
        _ => false,
    }
}

/// Drops all statistics of a chunk that has a NaN. If its count of nulls stayed, DataFusion would
/// take the bounds of the other chunks for those of the file.
pub fn drop_statistics(chunk: &mut ColumnCloseResult) -> Result<()> {
    chunk.column_index = None;
    chunk.metadata = chunk
        .metadata
        .clone()
        .into_builder()
        .clear_statistics()
        .build()?;
    Ok(())
}
