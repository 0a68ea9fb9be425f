//! The columns that the engine is given, and how they derive from the operator's input.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::range_target::RangeTarget;

/// Turns input batches into the engine's batches, which hold only what the keys or the output need.
///
/// For `SELECT id FROM t ORDER BY length(body)`, the input is `[id, body]` and the engine gets
/// `[id, length(body)]`.
#[derive(Debug)]
pub struct EngineColumns {
    input: SchemaRef,
    columns: Vec<PhysicalExprRef>,
    /// Further columns, which are computed from those.
    range_targets: Vec<RangeTarget>,
    /// Where each input column is among `columns`. `None` if any is left out.
    input_positions: Option<Vec<usize>>,
    schema: SchemaRef,
}

impl EngineColumns {
    /// The columns are `outputs`, under the leading fields of `output`, then those of `others` that
    /// are not among them.
    pub fn new(
        input: SchemaRef,
        output: &Schema,
        outputs: &[PhysicalExprRef],
        others: &[PhysicalExprRef],
    ) -> Result<Self> {
        let mut columns = outputs.to_vec();
        let mut fields = output.fields()[..outputs.len()].to_vec();
        for expr in others {
            if !columns.iter().any(|column| same_values(column, expr)) {
                fields.push(FieldRef::new(Field::new(
                    expr.to_string(),
                    expr.data_type(&input)?,
                    true,
                )));
                columns.push(expr.clone());
            }
        }
        let input_positions = (0..input.fields().len())
            .map(|index| {
                columns
                    .iter()
                    .position(|column| column_index(column) == Some(index))
            })
            .collect();
        Ok(Self {
            input,
            columns,
            range_targets: vec![],
            input_positions,
            schema: Arc::new(Schema::new_with_metadata(fields, output.metadata().clone())),
        })
    }

    pub fn position_of(&self, expr: &PhysicalExprRef) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| same_values(column, expr))
    }

    /// Fails if the key and the offset cannot be added.
    pub fn add_range_target(&mut self, target: RangeTarget) -> Result<()> {
        if self.range_targets.contains(&target) {
            return Ok(());
        }
        let key = self.schema.field(target.key);
        let targets = target.evaluate(&new_empty_array(key.data_type()))?;
        let field = Field::new(
            format!("{} bound", key.name()),
            targets.data_type().clone(),
            true,
        );
        let fields = self.schema.fields().iter().cloned().chain([field.into()]);
        self.schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        self.range_targets.push(target);
        Ok(())
    }

    /// That of one which was added.
    pub fn position_of_target(&self, target: &RangeTarget) -> usize {
        self.columns.len()
            + self
                .range_targets
                .iter()
                .take_while(|known| *known != target)
                .count()
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Evaluates each expression once.
    pub fn for_engine(&self, input: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = evaluate_all(&self.columns, input)?;
        for target in &self.range_targets {
            columns.push(target.evaluate(&columns[target.key])?);
        }
        batch_of(&self.schema, columns, input.num_rows())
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
    batch_of(schema, columns, rows.num_rows())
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
        _ => Arc::ptr_eq(a, b) || (a == b && !is_volatile(a)),
    }
}

pub fn evaluate_all(exprs: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let evaluate =
        |expr: &PhysicalExprRef| expr.evaluate(batch)?.into_array_of_size(batch.num_rows());
    exprs.iter().map(evaluate).collect()
}

pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}
