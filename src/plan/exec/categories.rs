//! Restores the order of an ordered dictionary's categories, which DataFusion's operators lose.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::input::BatchStream;
use super::state::OperatorState;
use crate::columns::{Categories, holds_ordered_dictionary, with_column};
use crate::plan::rewrite::column_index;

/// The output columns that are ordered dictionaries of the input.
#[derive(Clone)]
pub struct OrderedColumns(Arc<[OrderedColumn]>);

struct OrderedColumn {
    input: usize,
    output: usize,
    categories: Mutex<Categories>,
}

impl OrderedColumns {
    /// With `has_engine_columns`, the input has the engine's columns.
    pub fn of(state: &OperatorState, has_engine_columns: bool) -> Self {
        let rewrite = &state.rewrite;
        let schema = rewrite.replaced.input().schema();
        let columns = rewrite
            .outputs
            .iter()
            .enumerate()
            .filter_map(|(output, expr)| {
                let input = column_index(expr)?;
                let field = schema.fields().get(input)?;
                let engine_column = state.engine_columns.position_of(expr)?;
                holds_ordered_dictionary(field).then(|| OrderedColumn {
                    input: if has_engine_columns {
                        engine_column
                    } else {
                        input
                    },
                    output,
                    categories: Mutex::new(Categories::new(field.clone())),
                })
            });
        Self(columns.collect())
    }

    /// Notes the categories of the input as it passes.
    pub fn observe(&self, input: BatchStream) -> BatchStream {
        let columns = self.0.clone();
        let note = move |batch: RecordBatch| {
            for column in &*columns {
                column.categories.lock().note(batch.column(column.input))?;
            }
            Ok(batch)
        };
        input.map(move |batch| note(batch?)).boxed()
    }

    /// Recodes the output to the categories that were noted. If the input's batches disagree on
    /// their order, the column stays as DataFusion left it.
    pub fn restore(self, output: BatchStream) -> BatchStream {
        let restore = |batch: RecordBatch, column: &OrderedColumn| {
            let recoded = column.categories.lock().recode(batch.column(column.output));
            let recoded = recoded.and_then(|array| with_column(&batch, column.output, array));
            recoded.unwrap_or(batch)
        };
        output
            .map_ok(move |batch| self.0.iter().fold(batch, restore))
            .boxed()
    }
}
