//! A column for the labels of a file's pandas range index.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, Result};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};

use crate::parquet::notes;
use crate::readers::range_index::RangeIndex;

/// The `table` of this schema, with that column if the index needs one.
pub fn with_range_index(
    schema: SchemaRef,
    state: &SessionState,
    table: impl FnOnce(SchemaRef) -> Result<Arc<dyn TableProvider>>,
) -> Result<Arc<dyn TableProvider>> {
    let mut described = schema.as_ref().clone();
    let Some(index) = RangeIndex::take(&mut described) else {
        return table(schema);
    };
    let columns = index.appended_to(&described);
    notes::note_source(&mut described, &columns);
    let file = provider_as_source(table(Arc::new(described))?);
    let scan = LogicalPlanBuilder::scan("file", file, None)?;
    let labels = state.udf("file_row_index")?.call(vec![]) * lit(index.step) + lit(index.start);
    let columns = scan.schema().iter().map(Column::from).map(Expr::from);
    let columns = Vec::from_iter(columns.chain([labels.alias(index.field.name())]));
    let view = ViewTable::new(scan.project(columns)?.build()?, None);
    Ok(Arc::new(view))
}
