//! Drops the rows that a limit rules out, before their upload.

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;

use super::compare::BoundaryRow;
use super::layout::DeviceLayout;
use super::spec::SortSpec;
use crate::Result;
use crate::columns::compact_views;

/// The rows of `batch` that can be in the answer, given the last row of the answer so far.
pub(super) fn prune(
    spec: &SortSpec,
    threshold: Option<&BoundaryRow>,
    batch: &RecordBatch,
) -> Result<RecordBatch> {
    if spec.limit == Some(0) {
        return Ok(batch.slice(0, 0));
    }
    let Some(threshold) = threshold else {
        return Ok(batch.clone());
    };
    Ok(filter_record_batch(
        batch,
        &threshold.rows_before(&spec.keys, batch)?,
    )?)
}

/// `batch`, with its own copy of the text of views, except in the columns that have one of the `shared` nodes.
pub(super) fn compacted(
    layout: &DeviceLayout,
    batch: &RecordBatch,
    shared: &[usize],
) -> Result<RecordBatch> {
    let columns = layout
        .trees
        .iter()
        .zip(batch.columns())
        .map(
            |(tree, column)| match tree.flatten().iter().any(|node| shared.contains(&node.id)) {
                true => Ok(column.clone()),
                false => compact_views(column),
            },
        );
    Ok(RecordBatch::try_new(
        batch.schema(),
        columns.collect::<Result<_, _>>()?,
    )?)
}
