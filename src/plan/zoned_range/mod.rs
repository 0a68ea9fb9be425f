//! Right `RANGE` frames of days and months, over times in a zone whose clocks change.
//!
//! DataFusion takes a bound on a skipped or repeated local time for an overflow, and then extends the
//! frame. So its operator is given a slightly wider frame of a fixed length, and a [`ZonedRange`] that
//! finds the exact one inside it. The GPU computes the original function, with the same [`Calendar`].

mod calendar;
mod evaluator;

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, IntervalMonthDayNano, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    LimitEffect, PartitionEvaluator, WindowFrame, WindowFrameBound, WindowFrameUnits,
};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    StandardWindowExpr, StandardWindowFunctionExpr, WindowExpr,
};

pub use self::calendar::Calendar;
use self::evaluator::{Evaluator, Frame, Function};
use super::window_expr::{aggregate_of, has_filter, standard_function_of};

const DAY: i128 = 86_400_000_000_000;

#[derive(Debug)]
pub struct ZonedRange {
    pub original: Arc<dyn WindowExpr>,
    frame: Frame,
}

impl ZonedRange {
    /// What replaces `original` in a window over `input`, if its frame needs that.
    pub fn replacing(
        original: &Arc<dyn WindowExpr>,
        input: &Schema,
    ) -> Option<Arc<dyn WindowExpr>> {
        let (given, [key]) = (original.get_window_frame(), original.order_by()) else {
            return None;
        };
        let calendar = Calendar::of(&key.expr.data_type(input).ok()?)?;
        let [start, end] = [offset(&given.start_bound)?, offset(&given.end_bound)?];
        let has_days = [start, end]
            .iter()
            .flatten()
            .any(|it| it.months != 0 || it.days != 0);
        let is_aggregate = aggregate_of(&**original).is_some() && !has_filter(&**original);
        let reads_frame = || {
            Some(
                standard_function_of(&**original)?
                    .create_evaluator()
                    .ok()?
                    .uses_window_frame(),
            )
        };
        if given.units != WindowFrameUnits::Range || !has_days || !(is_aggregate || reads_frame()?)
        {
            return None;
        }

        // An aggregate that never drops a row needs only those that it has yet to add.
        let earliest = if is_aggregate { start.or(end) } else { start };
        let wider = WindowFrame::new_bounds(
            WindowFrameUnits::Range,
            WindowFrameBound::Preceding(reach(earliest.map(|it| it.wrapping_neg()))),
            WindowFrameBound::Following(reach(end)),
        );
        let in_time = |offset: IntervalMonthDayNano| {
            if key.options.descending {
                offset.wrapping_neg()
            } else {
                offset
            }
        };
        let frame = Frame {
            calendar,
            order: key.options,
            offsets: [start, end].map(|it| it.map(in_time)),
        };
        let function = Arc::new(Self {
            original: original.clone(),
            frame,
        });
        Some(Arc::new(StandardWindowExpr::new(
            function,
            original.partition_by(),
            original.order_by(),
            wider.into(),
        )))
    }

    fn accumulating(&self, aggregate: &AggregateFunctionExpr) -> Result<Function> {
        let accumulator = match self.frame.offsets[0] {
            Some(_) => aggregate.create_sliding_accumulator()?,
            None => aggregate.create_accumulator()?,
        };
        Ok(Function::Aggregate(
            accumulator,
            aggregate.default_value(aggregate.field().data_type())?,
        ))
    }
}

/// How far a bound follows the current row, or `Some(None)` if it has no limit.
fn offset(bound: &WindowFrameBound) -> Option<Option<IntervalMonthDayNano>> {
    match bound {
        _ if bound.is_unbounded() => Some(None),
        WindowFrameBound::CurrentRow => Some(Some(IntervalMonthDayNano::ZERO)),
        WindowFrameBound::Following(ScalarValue::IntervalMonthDayNano(offset)) => Some(*offset),
        WindowFrameBound::Preceding(ScalarValue::IntervalMonthDayNano(offset)) => {
            offset.as_ref()?.checked_neg().map(Some)
        }
        _ => None,
    }
}

/// The length of `offset`, if each month is as long as it can be.
fn max_nanoseconds(offset: IntervalMonthDayNano) -> i128 {
    let months = i128::from(offset.months) * if offset.months > 0 { 31 } else { 28 };
    (months + i128::from(offset.days)) * DAY + i128::from(offset.nanoseconds)
}

/// A fixed length that `offset` never passes, though a zone may skip a whole day. Null for no limit.
fn reach(offset: Option<IntervalMonthDayNano>) -> ScalarValue {
    let length = offset.map(|it| {
        (max_nanoseconds(it)
            + if it == IntervalMonthDayNano::ZERO {
                0
            } else {
                DAY
            })
        .max(0)
    });
    let length = length.and_then(|it| it.try_into().ok());
    ScalarValue::IntervalMonthDayNano(length.map(|it| IntervalMonthDayNano::new(0, 0, it)))
}

impl StandardWindowFunctionExpr for ZonedRange {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn field(&self) -> Result<FieldRef> {
        self.original.field()
    }

    fn expressions(&self) -> Vec<PhysicalExprRef> {
        self.original.expressions()
    }

    fn name(&self) -> &str {
        self.original.name()
    }

    fn create_evaluator(&self) -> Result<Box<dyn PartitionEvaluator>> {
        let function = match (
            aggregate_of(&*self.original),
            standard_function_of(&*self.original),
        ) {
            (Some(aggregate), _) => self.accumulating(aggregate)?,
            (_, function) => {
                Function::OfFrame(function.expect("it is one of the two").create_evaluator()?)
            }
        };
        Ok(Box::new(Evaluator::new(self.frame, function)))
    }

    fn limit_effect(&self) -> LimitEffect {
        LimitEffect::Unknown
    }
}
