//! The index that pandas stores as only the bounds of a range.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, Result};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use serde_json::{Value, json};

use crate::parquet::notes::{self, PANDAS};

/// Takes the range out of the `pandas` entry, and returns it.
pub fn forget_range_index(metadata: &mut HashMap<String, String>) -> Option<Value> {
    let mut pandas: Value = serde_json::from_str(metadata.get(PANDAS)?).ok()?;
    let index = pandas.get_mut("index_columns")?.as_array_mut()?;
    let range = index.pop_if(|last| last["kind"] == "range")?;
    metadata.insert(PANDAS.into(), pandas.to_string());
    Some(range)
}

/// The `table` of this schema, with a column for the labels of a range that is not just 0, 1, 2, …
///
/// So they move with their rows, as those of any other index do.
pub fn with_range_index(
    schema: SchemaRef,
    state: &SessionState,
    table: impl FnOnce(SchemaRef) -> Result<Arc<dyn TableProvider>>,
) -> Result<Arc<dyn TableProvider>> {
    let Some((schema, name, start, step)) = as_column(&schema) else {
        return table(schema);
    };
    let scan =
        LogicalPlanBuilder::scan("file", provider_as_source(table(Arc::new(schema))?), None)?;
    let labels = state.udf("file_row_index")?.call(vec![]) * lit(step) + lit(start);
    let columns = scan
        .schema()
        .iter()
        .map(|column| Expr::from(Column::from(column)));
    let columns = Vec::from_iter(columns.chain([labels.alias(name)]));
    Ok(Arc::new(ViewTable::new(
        scan.project(columns)?.build()?,
        None,
    )))
}

/// The schema whose metadata has the index as a column; that column's name, start and step.
fn as_column(schema: &Schema) -> Option<(Schema, String, i64, i64)> {
    let mut schema = schema.clone();
    let range = forget_range_index(&mut schema.metadata)?;
    let (start, step, label) = (
        range["start"].as_i64()?,
        range["step"].as_i64()?,
        &range["name"],
    );
    if (start, step, label) == (0, 1, &Value::Null) {
        return None;
    }
    let name = label.as_str().filter(|name| schema.index_of(name).is_err());
    let name = name.unwrap_or("__index_level_0__");
    let mut pandas: Value = serde_json::from_str(&schema.metadata[PANDAS]).ok()?;
    pandas["index_columns"] = json!([name]);
    pandas["columns"].as_array_mut()?.push(json!({
        "name": label,
        "field_name": name,
        "pandas_type": "int64",
        "numpy_type": "int64",
        "metadata": null,
    }));
    schema.metadata.insert(PANDAS.into(), pandas.to_string());
    let index = Arc::new(Field::new(name, DataType::Int64, true));
    let columns = Schema::new([&schema.fields()[..], &[index]].concat());
    notes::note_source(&mut schema, &columns);
    Some((schema, name.into(), start, step))
}
