//! Drops the rows that a limit rules out, before their upload.

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;

use super::compare::BoundaryRow;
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
    let kept = filter_record_batch(batch, &threshold.rows_before(&spec.keys, batch)?)?;
    if kept.num_rows() == batch.num_rows() || kept.num_rows() == 0 {
        return Ok(kept);
    }
    let columns = kept.columns().iter().map(compact_views);
    let columns = columns.collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(kept.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        kept.schema(),
        columns,
        &options,
    )?)
}
