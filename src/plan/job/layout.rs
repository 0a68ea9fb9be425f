//! The columns that the engine is given, and how they derive from the operator's input.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;

/// Turns input batches into the engine's batches, and back again for a replay.
#[derive(Debug)]
pub struct Layout {
    input: SchemaRef,
    columns: Vec<PhysicalExprRef>,
    /// Where each input column is among `columns`.
    input_positions: Vec<usize>,
    schema: SchemaRef,
}

impl Layout {
    /// Lays out `outputs` under the leading fields of `output`, then what they lack of `others`
    /// and of the input. Also returns where each of `others` is.
    pub fn new(
        input: SchemaRef,
        output: &Schema,
        outputs: &[PhysicalExprRef],
        others: &[PhysicalExprRef],
    ) -> Result<(Self, Vec<usize>)> {
        let mut columns = outputs.to_vec();
        let mut fields = output.fields()[..outputs.len()].to_vec();
        let mut place = |expr: &PhysicalExprRef| -> Result<usize> {
            if let Some(position) = columns.iter().position(|column| same_values(column, expr)) {
                return Ok(position);
            }
            let field = Field::new(expr.to_string(), expr.data_type(&input)?, true);
            fields.push(FieldRef::new(field));
            columns.push(expr.clone());
            Ok(columns.len() - 1)
        };
        let positions = others.iter().map(&mut place).collect::<Result<_>>()?;
        let input_positions = all_columns(&input)
            .iter()
            .map(place)
            .collect::<Result<_>>()?;
        let layout = Self {
            input,
            columns,
            input_positions,
            schema: Arc::new(Schema::new_with_metadata(fields, output.metadata().clone())),
        };
        Ok((layout, positions))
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

    /// The inverse of [`Self::for_engine`].
    pub fn restore(&self, laid_out: &RecordBatch) -> Result<RecordBatch> {
        let positions = self.input_positions.iter();
        let columns = positions.map(|&at| laid_out.column(at).clone()).collect();
        batch(&self.input, columns, laid_out.num_rows())
    }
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
