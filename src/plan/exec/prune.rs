//! Lets the scans below a LIMIT skip rows that sort after its last row, as DataFusion's TopK does.

use std::any::Any;
use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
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
    /// `None` unless one sort sees all rows, and file statistics order its first key as the sort
    /// does.
    pub fn of(rewrite: &SortRewrite) -> Option<Self> {
        let (replaced, key) = (&rewrite.replaced, rewrite.ordering.first());
        let mut operators = replaced.operators().iter();
        let sort = operators.find_map(|operator| operator.downcast_ref::<SortExec>())?;
        let is_prunable = match replaced
            .input()
            .schema()
            .field(column_index(&key.expr)?)
            .data_type()
        {
            DataType::Interval(_) => false,
            other => other.is_string() || (other.is_primitive() && !other.is_floating()),
        };
        let filter = sort.dynamic_expressions_produced().pop()?;
        let filter = (filter as Arc<dyn Any + Send + Sync>).downcast().ok()?;
        (replaced.sort_count() == 1 && is_prunable).then(|| Self {
            filter,
            key: key.clone(),
        })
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
