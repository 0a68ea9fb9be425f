//! Cuts rows into parts of a bounded length.

use std::borrow::Borrow;
use std::ops::Range;

use arrow::array::RecordBatch;

pub(super) fn ranges(rows: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = rows.clone().step_by(most);
    starts.map(move |start| start..rows.end.min(start.saturating_add(most)))
}

/// Nothing is copied.
pub(crate) fn slices(
    batch: impl Borrow<RecordBatch>,
    most_rows: usize,
) -> impl Iterator<Item = RecordBatch> {
    let parts = ranges(0..batch.borrow().num_rows(), most_rows);
    parts.map(move |rows| batch.borrow().slice(rows.start, rows.len()))
}
