//! The last step of some calls, which the host does: a little arithmetic for each result, in which
//! every type has its own rounding and its own errors.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, Float64Array, LargeStringBuilder, PrimitiveArray,
    RecordBatch, downcast_primitive_array,
};
use arrow::compute::{binary, cast, is_null, nullif};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type, Int64Type, SchemaRef};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::engine_columns::{batch_of, evaluate_all};

/// How a call's result comes from the engine's next results.
#[derive(Debug)]
pub enum Finish {
    AsItIs,
    /// From a count and a sum, by DataFusion's own `avg`.
    Average(Box<AggregateFunctionExpr>),
    /// From the two middle values.
    Median,
    /// From the values on either side of this fraction, and their count.
    Percentile(f64),
    /// From a list of strings, with this delimiter.
    Joined(String),
}

/// Turns the engine's output into the operator's.
#[derive(Debug)]
pub struct Finisher {
    /// One for each call. The engine's results follow the columns that it only passes through.
    pub calls: Vec<Finish>,
    /// Those columns, and then the result of each call.
    pub finished: SchemaRef,
    /// The operator's columns, in terms of `finished`.
    pub outputs: Vec<PhysicalExprRef>,
    pub schema: SchemaRef,
}

impl Finisher {
    /// How many columns the engine only passes through.
    pub fn passed_columns(&self) -> usize {
        self.finished.fields().len() - self.calls.len()
    }

    pub fn output_types(&self) -> Result<Vec<DataType>> {
        self.outputs
            .iter()
            .map(|expr| expr.data_type(&self.finished))
            .collect()
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let passed = self.passed_columns();
        let (mut columns, mut results) = (
            batch.columns()[..passed].to_vec(),
            &batch.columns()[passed..],
        );
        for call in &self.calls {
            let (finished, rest) = match (call, results) {
                (Finish::AsItIs, [result, rest @ ..]) => (result.clone(), rest),
                (Finish::Average(avg), [counts, sums, rest @ ..]) => {
                    (average(avg, counts, sums)?, rest)
                }
                (Finish::Median, [low, high, rest @ ..]) => (median(low, high)?, rest),
                (&Finish::Percentile(fraction), [low, high, counts, rest @ ..]) => {
                    (percentile(fraction, low, high, counts)?, rest)
                }
                (Finish::Joined(delimiter), [lists, rest @ ..]) => {
                    (joined(lists, delimiter)?, rest)
                }
                _ => return internal_err!("the engine gave too few results"),
            };
            columns.push(finished);
            results = rest;
        }
        let finished = batch_of(&self.finished, columns, batch.num_rows())?;
        batch_of(
            &self.schema,
            evaluate_all(&self.outputs, &finished)?,
            batch.num_rows(),
        )
    }
}

fn average(avg: &AggregateFunctionExpr, counts: &ArrayRef, sums: &ArrayRef) -> Result<ArrayRef> {
    let counts = nullif(&cast(counts, &DataType::UInt64)?, &is_null(sums)?)?;
    let (mut accumulator, rows) = (avg.create_groups_accumulator()?, sums.len());
    accumulator.merge_batch(&[counts, sums.clone()], &Vec::from_iter(0..rows), rows)?;
    accumulator.evaluate(EmitTo::All)
}

fn median(low: &ArrayRef, high: &ArrayRef) -> Result<ArrayRef> {
    fn midpoints<T: ArrowPrimitiveType>(
        low: &PrimitiveArray<T>,
        high: &PrimitiveArray<T>,
    ) -> Result<ArrayRef> {
        let two = T::Native::ONE.add_wrapping(T::Native::ONE);
        let midpoint = |a: T::Native, b: T::Native| match a.add_checked(b) {
            _ if a.is_eq(b) => a,
            Ok(sum) => sum.div_wrapping(two),
            // Both have one sign, so halving each loses a unit only if both are odd.
            Err(_) => {
                let odd = a.mod_wrapping(two).add_wrapping(b.mod_wrapping(two));
                [a, b, odd].into_iter().fold(T::Native::ZERO, |sum, part| {
                    sum.add_wrapping(part.div_wrapping(two))
                })
            }
        };
        let midpoints: PrimitiveArray<T> = binary(low, high, midpoint)?;
        Ok(Arc::new(midpoints.with_data_type(low.data_type().clone())))
    }
    downcast_primitive_array!(
        (low, high) => midpoints(low, high),
        (other, _) => internal_err!("there is no median of {other}")
    )
}

fn percentile(
    fraction: f64,
    low: &ArrayRef,
    high: &ArrayRef,
    counts: &ArrayRef,
) -> Result<ArrayRef> {
    /// DataFusion rounds the weight of the higher value down to this many steps.
    const STEPS: f64 = 1e6;
    let (lows, highs) = (
        cast(low, &DataType::Float64)?,
        cast(high, &DataType::Float64)?,
    );
    let (lows, highs) = (
        lows.as_primitive::<Float64Type>(),
        highs.as_primitive::<Float64Type>(),
    );
    let counts = counts.as_primitive::<Int64Type>().values();
    let values =
        (lows.values().iter().zip(highs.values()).zip(counts)).map(|((&low, &high), &count)| {
            match (fraction * (count - 1) as f64).fract() {
                0.0 => low,
                between => low + (high - low) * ((between * STEPS).trunc() / STEPS),
            }
        });
    let values = Float64Array::new(values.collect(), lows.nulls().cloned());
    Ok(cast(&values, low.data_type())?)
}

fn joined(lists: &ArrayRef, delimiter: &str) -> Result<ArrayRef> {
    use std::fmt::Write;
    let lists = lists.as_list::<i32>();
    let items = cast(lists.values(), &DataType::Utf8View)?;
    let (items, mut joined) = (items.as_string_view(), LargeStringBuilder::new());
    for (list, bounds) in lists.offsets().windows(2).enumerate() {
        for item in bounds[0]..bounds[1] {
            let before = if item > bounds[0] { delimiter } else { "" };
            joined.write_str(before)?;
            joined.write_str(items.value(item as usize))?;
        }
        // The text that has been written becomes the next value.
        joined.append_option(lists.is_valid(list).then_some(""));
    }
    Ok(Arc::new(joined.finish()))
}
