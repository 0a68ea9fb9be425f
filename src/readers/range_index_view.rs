//! A view that adds the labels of a Parquet file's pandas range index as a column.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Column, Result};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};

use super::format::{describe, description_of};
use super::range_index::RangeIndex;

/// `table`, with that column if its index needs one.
pub fn with_range_index(
    table: ListingTable,
    state: &SessionState,
) -> Result<Arc<dyn TableProvider>> {
    let format = &table.options().format;
    let mut description = description_of(format).map(Arc::unwrap_or_clone);
    let index = description.as_mut().and_then(RangeIndex::take);
    let (Some(description), Some(index)) = (description, index) else {
        return Ok(Arc::new(table));
    };
    describe(format, index.appended_to(&description));
    let file = provider_as_source(Arc::new(table));
    let scan = LogicalPlanBuilder::scan("file", file, None)?;
    let labels = state.udf("file_row_index")?.call(vec![]) * lit(index.step) + lit(index.start);
    let columns = scan.schema().iter().map(Column::from).map(Expr::from);
    let columns = Vec::from_iter(columns.chain([labels.alias(index.field.name())]));
    let view = ViewTable::new(scan.project(columns)?.build()?, None);
    Ok(Arc::new(view))
}
