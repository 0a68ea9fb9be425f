//! Makes a column of a pandas index that came as a range, so that its labels move with their rows.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion_gpu_sort::table::Table;
use pyo3::prelude::*;

use crate::error::exception;

const METADATA_KEY: &str = "pandas";

/// As in `_pandas.py`.
#[derive(FromPyObject)]
struct Labels {
    name: String,
    start: i64,
    step: i64,
}

pub fn with_index_column(py: Python<'_>, table: Table) -> PyResult<Table> {
    let (mut fields, mut metadata) = (
        table.schema().fields().to_vec(),
        table.schema().metadata().clone(),
    );
    let Some(description) = metadata.get_mut(METADATA_KEY) else {
        return Ok(table);
    };
    let names = Vec::from_iter(fields.iter().map(|field| field.name()));
    let labels: Option<Labels>;
    (*description, labels) = py
        .import("datafusion_gpu_sort._pandas")?
        .call_method1("expand_range", (&*description, names, table.num_rows()))?
        .extract()?;

    let mut batches = table.batches().to_vec();
    let column = |labels: &Labels| Arc::new(Field::new(&labels.name, DataType::Int64, true));
    fields.extend(labels.as_ref().map(column));
    let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
    if let Some(Labels { start, step, .. }) = labels {
        let mut rows = 0..0;
        for batch in &mut batches {
            rows = rows.end..rows.end + batch.num_rows() as i64;
            let label = |row: i64| start.wrapping_add(row.wrapping_mul(step));
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(Int64Array::from_iter_values(
                rows.clone().map(label),
            )));
            *batch = RecordBatch::try_new(schema.clone(), columns).map_err(exception)?;
        }
    }
    Table::try_new(schema, batches).map_err(exception)
}
