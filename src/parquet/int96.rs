//! Writes timestamps as INT96, which Arrow's writer cannot.
//!
//! A page of INT96 has the same bytes as a page of 12-byte binary values. So a column is encoded as
//! those, and then described as INT96.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use datafusion::common::Result;
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::schema::types::ColumnDescPtr;

use super::fields::map_leaves;
use super::notes::is_int96;
use crate::columns::rewrite;

const WIDTH: i32 = 12;
const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;
const NANOSECONDS_PER_DAY: i64 = 86_400_000_000_000;

/// `column`, as the encoder sees it.
pub fn stand_in(column: &Field) -> Result<Field> {
    map_leaves(column, &mut |leaf| {
        Ok(match is_int96(leaf) {
            true => leaf
                .clone()
                .with_data_type(DataType::FixedSizeBinary(WIDTH)),
            false => leaf.clone(),
        })
    })
}

/// `array`, with bytes in place of the timestamps for which `stored` has a stand-in.
pub fn encoded(array: &ArrayRef, stored: &Field) -> Result<ArrayRef> {
    Ok(rewrite(stored, array, &mut |stored, array| {
        let (DataType::FixedSizeBinary(_), DataType::Timestamp(unit, _)) =
            (stored.data_type(), array.data_type())
        else {
            return Ok(None);
        };
        let tick = match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        };
        let (times, per_day) = (cast(array, &DataType::Int64)?, NANOSECONDS_PER_DAY / tick);
        let mut bytes = Vec::with_capacity(array.len() * WIDTH as usize);
        for time in times.as_primitive::<Int64Type>().values() {
            let (day, ticks) = match unit {
                TimeUnit::Nanosecond => (
                    time.div_euclid(per_day) + JULIAN_DAY_OF_EPOCH,
                    time.rem_euclid(per_day),
                ),
                // As Spark does, whose latest times wrap around. Readers undo that.
                _ => {
                    let julian = time.wrapping_add(JULIAN_DAY_OF_EPOCH * per_day);
                    (julian / per_day, julian % per_day)
                }
            };
            bytes.extend((ticks * tick).to_le_bytes());
            bytes.extend((day as u32).to_le_bytes());
        }
        let values = FixedSizeBinaryArray::try_new(WIDTH, bytes.into(), array.nulls().cloned())?;
        Ok(Some(Arc::new(values)))
    })?)
}

/// Describes `chunk` as one of the leaf `column`, if that is INT96. The type has no order, so the
/// chunk gets no statistics.
pub fn describe(chunk: &mut ColumnCloseResult, column: &ColumnDescPtr) -> Result<()> {
    if column.physical_type() == PhysicalType::INT96 {
        let as_bytes = &chunk.metadata;
        chunk.metadata = ColumnChunkMetaData::builder(column.clone())
            .set_encodings_mask(*as_bytes.encodings_mask())
            .set_num_values(as_bytes.num_values())
            .set_compression(as_bytes.compression())
            .set_total_compressed_size(as_bytes.compressed_size())
            .set_total_uncompressed_size(as_bytes.uncompressed_size())
            .set_dictionary_page_offset(as_bytes.dictionary_page_offset())
            .set_data_page_offset(as_bytes.data_page_offset())
            .build()?;
        chunk.column_index = None;
    }
    Ok(())
}
