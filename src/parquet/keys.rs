//! The sort keys of a write's rows. Rows that tie on them stay in one file.

use arrow::array::{ArrayRef, RecordBatch, make_comparator};
use datafusion::common::Result;
use datafusion::physical_expr::LexOrdering;

use crate::columns::unshared;

/// `None` if the keys are not among the columns. No rows tie then.
pub struct Keys(pub Option<LexOrdering>);

impl Keys {
    fn of(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let keys = self.0.iter().flatten();
        keys.map(|key| key.expr.evaluate(batch)?.into_array(batch.num_rows()))
            .collect()
    }

    /// A copy, which does not keep the batch in memory.
    pub fn last_of(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.of(&unshared(&batch.slice(batch.num_rows() - 1, 1))?)
    }

    /// How many of the first rows have this key.
    pub fn leading_ties(&self, batch: &RecordBatch, key: &[ArrayRef]) -> Result<usize> {
        let mut ties = if key.is_empty() { 0 } else { batch.num_rows() };
        for (column, value) in self.of(batch)?.iter().zip(key) {
            let compare = make_comparator(column, value, Default::default())?;
            ties = (0..ties).take_while(|&row| compare(row, 0).is_eq()).count();
        }
        Ok(ties)
    }
}
