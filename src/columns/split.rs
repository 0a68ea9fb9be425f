//! Cuts rows into parts of a bounded length.

use std::borrow::Borrow;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use futures::{Stream, TryStreamExt, stream};

pub(crate) fn ranges(rows: Range<usize>, max: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = rows.clone().step_by(max);
    starts.map(move |start| start..rows.end.min(start.saturating_add(max)))
}

/// Nothing is copied.
pub(crate) fn slices(
    batch: impl Borrow<RecordBatch>,
    max_rows: usize,
) -> impl Iterator<Item = RecordBatch> {
    let parts = ranges(0..batch.borrow().num_rows(), max_rows);
    parts.map(move |rows| batch.borrow().slice(rows.start, rows.len()))
}

/// The items that hold the first `rows` rows, the last cut to fit. It reads no more than those.
pub(crate) fn first_rows<T, E>(
    items: impl Stream<Item = Result<T, E>>,
    rows: usize,
    batch_of: fn(&mut T) -> &mut RecordBatch,
) -> impl Stream<Item = Result<T, E>> {
    stream::try_unfold(
        (Box::pin(items), rows),
        move |(mut items, left)| async move {
            let item = if left == 0 {
                None
            } else {
                items.try_next().await?
            };
            Ok(item.map(|mut item| {
                let batch = batch_of(&mut item);
                if batch.num_rows() > left {
                    *batch = batch.slice(0, left);
                }
                let left = left - batch.num_rows();
                (item, (items, left))
            }))
        },
    )
}

/// What `build` makes of `rows`, or of halves of them where it fails. That is for offsets, run ends and
/// dictionary keys that overflow.
pub(crate) fn in_fitting_batches(
    rows: Range<usize>,
    build: &impl Fn(Range<usize>) -> Result<RecordBatch, ArrowError>,
) -> Result<Vec<RecordBatch>, ArrowError> {
    match build(rows.clone()) {
        Err(_) if rows.len() > 1 => {
            let middle = rows.start.midpoint(rows.end);
            let mut batches = in_fitting_batches(rows.start..middle, build)?;
            batches.extend(in_fitting_batches(middle..rows.end, build)?);
            Ok(batches)
        }
        built => Ok(vec![built?]),
    }
}
