//! Copies a slice out of buffers that are much larger than its rows.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::error::ArrowError;

use super::host::copy_of;
use super::size::array_bytes;

/// `slice`, with a copy of each column that uses less than half of its buffers.
///
/// DataFusion charges its memory pool for a batch's whole buffers, whatever part the rows use.
pub fn unshared(slice: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    if slice.num_rows() == 0 {
        return Ok(RecordBatch::new_empty(slice.schema()));
    }
    let columns = (0..slice.num_columns()).map(|column| unshared_column(slice, column));
    let columns = columns.collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(slice.num_rows()));
    RecordBatch::try_new_with_options(slice.schema(), columns, &options)
}

/// One column of [`unshared`], for a slice that has rows.
pub(crate) fn unshared_column(slice: &RecordBatch, column: usize) -> Result<ArrayRef, ArrowError> {
    let values = slice.column(column);
    match values.get_buffer_memory_size() > 2 * array_bytes(values) {
        true => copy_of(values),
        false => Ok(values.clone()),
    }
}
