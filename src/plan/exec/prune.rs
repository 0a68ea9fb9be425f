//! Lets the scans below a LIMIT skip rows that sort after its last row, as DataFusion's TopK does.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, is_null, lit};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;

use crate::plan::rewrite::{SortRewrite, column_index};

/// The filter that the replaced TopK shares with the scans. It passes every row again once this drops.
pub struct ScanFilter {
    filter: Arc<DynamicFilterPhysicalExpr>,
    key: PhysicalSortExpr,
}

impl ScanFilter {
    pub fn of(rewrite: &SortRewrite) -> Option<Self> {
        Self::key_column(rewrite)?;
        let mut operators = rewrite.replaced.operators().iter();
        let sort = operators.find_map(|operator| operator.downcast_ref::<SortExec>())?;
        let filter = sort.dynamic_expressions_produced().pop()?;
        Some(Self {
            filter: (filter as Arc<dyn Any + Send + Sync>).downcast().ok()?,
            key: rewrite.ordering.first().clone(),
        })
    }

    /// The input column that scans can be pruned by. `None` unless one sort with a limit sees all rows,
    /// and file statistics order its first key as the sort does.
    pub fn key_column(rewrite: &SortRewrite) -> Option<usize> {
        let column = column_index(&rewrite.ordering.first().expr)?;
        let is_prunable = match rewrite.replaced.input().schema().field(column).data_type() {
            DataType::Interval(_) => false,
            other => other.is_string() || (other.is_primitive() && !other.is_floating()),
        };
        (rewrite.fetch.is_some() && rewrite.replaced.sort_count() == 1 && is_prunable)
            .then_some(column)
    }

    /// Passes only rows whose first key is no later than the one value in `last`.
    pub fn end_at(&self, last: &dyn Array) -> Result<()> {
        if last.is_null(0) {
            return Ok(());
        }
        let binary =
            |left, op, right| Arc::new(BinaryExpr::new(left, op, right)) as PhysicalExprRef;
        let no_later = match self.key.options.descending {
            true => Operator::GtEq,
            false => Operator::LtEq,
        };
        let (key, last) = (&self.key.expr, lit(ScalarValue::try_from_array(last, 0)?));
        let mut passes = binary(key.clone(), no_later, last);
        if self.key.options.nulls_first {
            passes = binary(is_null(key.clone())?, Operator::Or, passes);
        }
        self.filter.update(passes)
    }
}

impl Drop for ScanFilter {
    fn drop(&mut self) {
        // The plan may run again, over other rows.
        self.filter.update(lit(true)).ok();
    }
}

/// Whether the keys of one batch all come before those of another, as those of random rows never do.
pub fn are_clustered<'a>(batches: impl Iterator<Item = &'a ArrayRef>) -> Result<bool> {
    let (mut minimums, mut maximums) = (vec![], vec![]);
    for keys in batches.filter(|keys| keys.null_count() < keys.len()) {
        let mut min = MinAccumulator::try_new(keys.data_type())?;
        let mut max = MaxAccumulator::try_new(keys.data_type())?;
        min.update_batch(std::slice::from_ref(keys))?;
        max.update_batch(std::slice::from_ref(keys))?;
        minimums.push(min.evaluate()?);
        maximums.push(max.evaluate()?);
    }
    let latest_start = minimums
        .into_iter()
        .reduce(|a, b| if a < b { b } else { a });
    Ok(maximums.into_iter().any(|end| Some(end) < latest_start))
}
