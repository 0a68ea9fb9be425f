//! Turns dictionary encoding off when a sample shows too many distinct values.
//!
//! Parquet's writer begins every chunk with a dictionary, and gives it up when it passes its size
//! limit. For values that seldom repeat that costs time, and the file comes out larger.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::Field;
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::parquet::file::properties::WriterPropertiesPtr;
use datafusion::parquet::schema::types::ColumnPath;

use crate::columns::Storage;

/// The sample is slices of adjacent rows, so that it sees consecutive repeats as well as scattered
/// ones.
const SAMPLE_SLICES: usize = 64;
const SAMPLE_SLICE_ROWS: usize = 128;

/// Fewer rows are not sampled.
pub const MIN_ROWS: usize = 8 * SAMPLE_SLICES * SAMPLE_SLICE_ROWS;

/// Whether the dictionary should be turned off for a chunk of `rows` rows that starts with `arrays`.
/// Their values take `value_bytes` each in memory.
pub fn would_overflow(
    field: &Field,
    arrays: &[ArrayRef],
    rows: usize,
    value_bytes: usize,
    properties: &WriterPropertiesPtr,
) -> Result<bool> {
    let path = ColumnPath::new(vec![field.name().clone()]);
    // Both estimates are low on purpose: decimals may be stored as integers, and a view takes 12
    // bytes more than a stored length.
    let entry_bytes = match Storage::of(field.data_type()) {
        Some(Storage::Fixed(width)) => width.clamp(4, 8),
        Some(Storage::Text) => value_bytes.saturating_sub(12).max(4),
        Some(Storage::Bits) | None => return Ok(false),
    };
    let room = properties.column_dictionary_page_size_limit(&path) / entry_bytes;
    let distinct = room.saturating_mul(2);
    Ok(properties.dictionary_enabled(&path)
        && rows >= distinct
        && has_more_values(arrays, distinct)?)
}

pub fn turned_off(field: &Field, properties: &WriterPropertiesPtr) -> WriterPropertiesPtr {
    let (path, plain) = (
        ColumnPath::new(vec![field.name().clone()]),
        properties.as_ref().clone().into_builder(),
    );
    Arc::new(plain.set_column_dictionary_enabled(path, false).build())
}

/// Whether a sample has fewer repeats than one of `distinct` equally common values would.
fn has_more_values(arrays: &[ArrayRef], distinct: usize) -> Result<bool> {
    let rows: usize = arrays.iter().map(|array| array.len()).sum();
    let sample_rows = SAMPLE_SLICES * SAMPLE_SLICE_ROWS;
    if rows < MIN_ROWS {
        return Ok(false);
    }
    let converter = RowConverter::new(vec![SortField::new(arrays[0].data_type().clone())])?;
    let (mut seen, mut sampled) = (HashSet::new(), 0);
    let (mut starts, mut first_row) = (slice_starts(rows).peekable(), 0);
    for array in arrays {
        let end = first_row + array.len();
        while let Some(start) = starts.next_if(|&start| start < end) {
            let slice = array.slice(start - first_row, SAMPLE_SLICE_ROWS.min(end - start));
            sampled += slice.len();
            let values = converter.convert_columns(&[slice])?;
            seen.extend(values.iter().map(|value| value.data().to_vec()));
            if 2 * (sampled - seen.len()) * distinct >= sample_rows * sample_rows {
                return Ok(false);
            }
        }
        first_row = end;
    }
    Ok(2 * (sampled - seen.len() + 1) * distinct < sampled * sampled)
}

/// A pseudo-random start in each equal part of the rows. Even steps would miss the repeats of a
/// column that cycles, such as `sensor` under `ORDER BY time, sensor`.
fn slice_starts(rows: usize) -> impl Iterator<Item = usize> {
    let (part, hasher) = (
        rows / SAMPLE_SLICES,
        BuildHasherDefault::<DefaultHasher>::new(),
    );
    (0..SAMPLE_SLICES).map(move |index| {
        index * part + hasher.hash_one(index) as usize % (part - SAMPLE_SLICE_ROWS)
    })
}
