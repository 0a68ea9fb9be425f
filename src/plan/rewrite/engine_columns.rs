//! The columns that the engine is given, and how they derive from the operator's input.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;

/// Turns input batches into the engine's batches, which hold only what the keys or the output need.
///
/// For `SELECT id FROM t ORDER BY length(body)`, the input is `[id, body]` and the engine gets
/// `[id, length(body)]`.
#[derive(Debug)]
pub struct EngineColumns {
    input: SchemaRef,
    columns: Vec<PhysicalExprRef>,
    /// Where each input column is among `columns`. `None` if any is left out.
    input_positions: Option<Vec<usize>>,
    schema: SchemaRef,
}

impl EngineColumns {
    /// The columns are `outputs`, under the leading fields of `output`, then those of `others` that
    /// are not among them. Also returns the position of each of `others`.
    pub fn new(
        input: SchemaRef,
        output: &Schema,
        outputs: &[PhysicalExprRef],
        others: &[PhysicalExprRef],
    ) -> Result<(Self, Vec<usize>)> {
        let mut columns = outputs.to_vec();
        let mut fields = output.fields()[..outputs.len()].to_vec();
        let place = |expr: &PhysicalExprRef| -> Result<usize> {
            if let Some(position) = columns.iter().position(|column| same_values(column, expr)) {
                return Ok(position);
            }
            let field = Field::new(expr.to_string(), expr.data_type(&input)?, true);
            fields.push(FieldRef::new(field));
            columns.push(expr.clone());
            Ok(columns.len() - 1)
        };
        let positions = others.iter().map(place).collect::<Result<_>>()?;
        let input_positions = (0..input.fields().len())
            .map(|index| {
                columns
                    .iter()
                    .position(|column| column_index(column) == Some(index))
            })
            .collect();
        let engine_columns = Self {
            input,
            columns,
            input_positions,
            schema: Arc::new(Schema::new_with_metadata(fields, output.metadata().clone())),
        };
        Ok((engine_columns, positions))
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Evaluates each expression once.
    pub fn for_engine(&self, input: &RecordBatch) -> Result<RecordBatch> {
        let rows = input.num_rows();
        let evaluate = |expr: &PhysicalExprRef| expr.evaluate(input)?.into_array_of_size(rows);
        let columns = self.columns.iter().map(evaluate).collect::<Result<_>>()?;
        batch(&self.schema, columns, rows)
    }

    /// Whether [`Self::restore`] can rebuild the input.
    pub fn has_all_input(&self) -> bool {
        self.input_positions.is_some()
    }

    /// The inverse of [`Self::for_engine`].
    pub fn restore(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let Some(positions) = &self.input_positions else {
            return internal_err!("the engine was not given every input column");
        };
        select(rows, positions.iter().copied(), &self.input)
    }
}

/// The columns of `rows` at `positions`, under the fields of `schema`.
pub fn select(
    rows: &RecordBatch,
    positions: impl Iterator<Item = usize>,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let columns = positions.map(|at| rows.column(at).clone()).collect();
    batch(schema, columns, rows.num_rows())
}

/// A reference to each column of `schema`.
pub fn all_columns(schema: &Schema) -> Vec<PhysicalExprRef> {
    let fields = schema.fields().iter().enumerate();
    fields
        .map(|(index, field)| Arc::new(Column::new(field.name(), index)) as _)
        .collect()
}

/// The index of the column, if the expression is nothing more than one.
pub fn column_index(expr: &PhysicalExprRef) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

fn same_values(a: &PhysicalExprRef, b: &PhysicalExprRef) -> bool {
    match (column_index(a), column_index(b)) {
        (Some(a), Some(b)) => a == b,
        _ => a == b && !is_volatile(a),
    }
}

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}
