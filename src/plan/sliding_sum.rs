//! `sum` and `avg` of floats for DataFusion's sliding windows, with the GPU's promise: a value that has
//! left the frame leaves no trace.
//!
//! DataFusion subtracts each value that leaves. After one infinity, NaN or huge value, every later
//! result of the partition is then wrong.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::{average::Avg, sum::Sum};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ReversedUDAF, Signature,
};

/// DataFusion's function, with another accumulator for frames that slide.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SlidingSum(pub Arc<AggregateUDF>);

impl SlidingSum {
    /// What replaces `function` in a window, if it is a `sum` or an `avg` of floats.
    pub fn replacing(function: &Arc<AggregateUDF>, values: &DataType) -> Option<Arc<AggregateUDF>> {
        let is_sum = function.inner().is::<Sum>() || function.inner().is::<Avg>();
        (is_sum && *values == DataType::Float64).then(|| Arc::new(Self(function.clone()).into()))
    }
}

impl AggregateUDFImpl for SlidingSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Queue {
            is_average: self.0.inner().is::<Avg>(),
            ..Queue::default()
        }))
    }
}

/// The values of the frame as two stacks, so that each is added twice and never subtracted.
#[derive(Debug, Default)]
struct Queue {
    is_average: bool,
    /// For each older value, oldest last: the sum of it and those before it here.
    older_sums: Vec<f64>,
    newer: Vec<f64>,
    newer_sum: f64,
}

impl Accumulator for Queue {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.newer_sum += value;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.older_sums.is_empty() {
                let mut sum = 0.0;
                for value in self.newer.drain(..).rev() {
                    sum += value;
                    self.older_sums.push(sum);
                }
                self.newer_sum = 0.0;
            }
            self.older_sums.pop();
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let count = self.older_sums.len() + self.newer.len();
        let sum = self.older_sums.last().unwrap_or(&0.0) + self.newer_sum;
        let divisor = if self.is_average { count as f64 } else { 1.0 };
        Ok(ScalarValue::Float64((count > 0).then(|| sum / divisor)))
    }

    fn size(&self) -> usize {
        size_of_val(self) + size_of::<f64>() * (self.older_sums.capacity() + self.newer.capacity())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        datafusion::common::internal_err!("a window has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
