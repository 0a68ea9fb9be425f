//! Checks that rows are in the order which their files will claim.
//!
//! DataFusion leaves out a sort where a source declares the order. Its Parquet reader declares one
//! for any file whose first row group has `sorting_columns`, which say nothing of the next.

use arrow::array::{ArrayRef, RecordBatch, make_comparator};
use datafusion::common::{Result, exec_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;

use crate::plan::Plan;
use crate::plan::rewrite::column_index;

/// Whether the order of `plan` comes from a sort that really runs, and not from what a source
/// declares.
pub fn is_made_by_sort(plan: &Plan) -> bool {
    if let Some(sort) = plan.downcast_ref::<SortExec>() {
        let known = sort.input().equivalence_properties();
        let prefix = known.extract_common_sort_prefix(sort.expr().clone());
        return prefix.is_ok_and(|(_, is_needless)| !is_needless);
    }
    match (&plan.children()[..], &plan.maintains_input_order()[..]) {
        ([child], [true]) => is_made_by_sort(child),
        _ => false,
    }
}

/// `rows`, with an error in place of the first batch that breaks the order.
pub fn checked(rows: SendableRecordBatchStream, keys: &LexOrdering) -> SendableRecordBatchStream {
    // A file's `sorting_columns` name only plain columns, and a later key may be `random()`.
    let columns = keys
        .iter()
        .take_while(|key| column_index(&key.expr).is_some());
    let (keys, schema) = (Vec::from_iter(columns.cloned()), rows.schema());
    let mut previous: Option<RecordBatch> = None;
    let rows = rows.map(move |batch| {
        let batch = batch?;
        let Some(last) = batch.num_rows().checked_sub(1) else {
            return Ok(batch);
        };
        if let Some(previous) = previous.replace(batch.slice(last, 1)) {
            check(&keys, &previous, &batch.slice(0, 1))?;
        }
        check(&keys, &batch.slice(0, last), &batch.slice(1, last))?;
        Ok(batch)
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, rows))
}

/// Fails if a row of `earlier` comes after the same row of `later`.
fn check(keys: &[PhysicalSortExpr], earlier: &RecordBatch, later: &RecordBatch) -> Result<()> {
    let mut tied = Vec::from_iter(0..earlier.num_rows());
    for key in keys {
        let of = |rows| -> Result<ArrayRef> { Ok(key.evaluate_to_sort_column(rows)?.values) };
        let compare = make_comparator(&of(earlier)?, &of(later)?, key.options)?;
        if tied.iter().any(|&row| compare(row, row).is_gt()) {
            return exec_err!(
                "the input declares that it is in order of {key}, and is not. If that comes from \
                 a Parquet file's sorting_columns, read it through with_file_readers, or set \
                 datafusion.execution.collect_statistics to false"
            );
        }
        tied.retain(|&row| compare(row, row).is_eq());
    }
    Ok(())
}
