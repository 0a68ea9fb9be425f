//! Gives ordered dictionaries their categories back, which DataFusion's sorts and merges reorder.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::feed::Batches;
use crate::engine::Categories;
use crate::keys::holds_ordered_dictionary;
use crate::plan::job::{Job, column_index};

/// The output columns of a job that are ordered dictionaries of its input.
#[derive(Clone)]
pub struct OrderedColumns(Arc<[OrderedColumn]>);

struct OrderedColumn {
    input: usize,
    output: usize,
    categories: Mutex<Categories>,
}

impl OrderedColumns {
    /// With `is_laid_out`, the input has the engine's columns, which start with the output's.
    pub fn of(job: &Job, is_laid_out: bool) -> Self {
        let schema = job.stock.input().schema();
        let columns = job.outputs.iter().enumerate().filter_map(|(output, expr)| {
            let input = column_index(expr)?;
            let field = &schema.fields()[input];
            holds_ordered_dictionary(field).then(|| OrderedColumn {
                input: if is_laid_out { output } else { input },
                output,
                categories: Mutex::new(Categories::new(field.clone())),
            })
        });
        Self(columns.collect())
    }

    /// Notes the categories of the input as it passes.
    pub fn observe(&self, input: Batches) -> Batches {
        let columns = self.0.clone();
        let note = move |batch: RecordBatch| {
            for column in &*columns {
                column.categories.lock().note(batch.column(column.input))?;
            }
            Ok(batch)
        };
        input.map(move |batch| note(batch?)).boxed()
    }

    /// Where the input's batches have no common order, a column stays as DataFusion left it.
    pub fn restore(self, output: Batches) -> Batches {
        let restore = |batch, column: &OrderedColumn| {
            let recoded = column.categories.lock().recode(&batch, column.output);
            recoded.unwrap_or(batch)
        };
        output
            .map_ok(move |batch| self.0.iter().fold(batch, restore))
            .boxed()
    }
}
