//! Reads the calls in DataFusion's windows and aggregates.
//!
//! Functions are known by their implementation and never by name, since a user's own may have any name.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array};
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::{
    array_agg, average, count, first_last, median, min_max, percentile_cont, string_agg, sum,
};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{
    AggregateUDF, Operator, WindowFrame, WindowFrameBound, WindowFrameUnits,
};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, IsNotNullExpr, IsNullExpr, Literal, NotExpr,
};
use datafusion::physical_expr::window::{StandardWindowFunctionExpr, WindowExpr};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::windows::WindowUDFExpr;

use crate::engine::Ranking;
use crate::plan::rewrite::{Call, Function};
use crate::plan::sliding_sum::SlidingSum;
use crate::plan::window_expr::{aggregate_of, has_filter, standard_function_of};
use crate::plan::zoned_range::ZonedRange;
use crate::policy::CpuReason;

/// Finding the direction of `nth_value` takes an array of twice this many values.
const MAX_NTH: i64 = 1 << 20;

/// The aggregates that need no order, and so can be window functions here too.
pub fn unordered(function: &AggregateUDF) -> Option<Function> {
    let replaced = function.inner().downcast_ref::<SlidingSum>();
    let function = replaced.map_or(function, |sliding| &sliding.0).inner();
    let known = [
        (function.is::<count::Count>(), Function::Count),
        (function.is::<sum::Sum>(), Function::Sum),
        (function.is::<average::Avg>(), Function::Avg),
        (function.is::<min_max::Min>(), Function::Min),
        (function.is::<min_max::Max>(), Function::Max),
    ];
    known
        .into_iter()
        .find_map(|(is, function)| is.then_some(function))
}

/// Whether the call has an `ORDER BY` that affects its result, or orders its values by itself.
pub fn is_ordered(call: &AggregateFunctionExpr) -> bool {
    let function = call.fun().inner();
    function.is::<median::Median>()
        || function.is::<percentile_cont::PercentileCont>()
        || (!call.order_bys().is_empty() && unordered(call.fun()).is_none())
}

pub fn in_window(expr: &Arc<dyn WindowExpr>, field: &FieldRef) -> Result<Call, CpuReason> {
    let standard = standard_function_of(&**expr).map(StandardWindowFunctionExpr::as_any);
    if let Some(zoned) = standard.and_then(|it| it.downcast_ref::<ZonedRange>()) {
        return in_window(&zoned.original, field);
    }
    let udf = standard.and_then(|it| it.downcast_ref::<WindowUDFExpr>());
    let mut call = match (aggregate_of(&**expr), udf) {
        (Some(aggregate), _) => {
            let unsupported = |usage| CpuReason::unsupported(aggregate.fun().name(), usage);
            let function = unordered(aggregate.fun()).ok_or_else(|| unsupported("in a window"))?;
            // `WindowAggregateRule` has removed most.
            if has_filter(&**expr) {
                return Err(unsupported(
                    "with a FILTER that is still in the physical plan",
                ));
            }
            with_argument(function, aggregate, field).map_err(unsupported)?
        }
        (_, Some(udf)) => {
            built_in(udf, field).map_err(|usage| CpuReason::unsupported(udf.fun().name(), usage))?
        }
        _ => return Err(CpuReason::unsupported(expr.name(), "in a window")),
    };

    let varies = |expr: &PhysicalExprRef| !expr.is::<Literal>();
    for key in expr.partition_by().iter().filter(|key| varies(key)) {
        if call
            .partition_by
            .iter()
            .all(|known| known.expr != key.clone())
        {
            call.partition_by
                .push(PhysicalSortExpr::new_default(key.clone()));
        }
    }
    let order_by = Vec::from_iter(
        expr.order_by()
            .iter()
            .filter(|key| varies(&key.expr))
            .cloned(),
    );
    let has_peers = match call.function {
        Function::Ranking(ranking) => ranking.has_peers(),
        Function::Shift { .. } => false,
        _ => {
            call.frame = frame(expr.get_window_frame(), !order_by.is_empty())
                .ok_or_else(|| CpuReason::unsupported(call.function.name(), "with this frame"))?;
            call.frame.units != WindowFrameUnits::Rows
        }
    };
    if has_peers {
        call.order_by = order_by;
    }
    Ok(call)
}

/// With no key to order by, all rows are peers. A frame of whole groups of them is then the partition.
fn frame(frame: &Arc<WindowFrame>, is_ordered: bool) -> Option<Arc<WindowFrame>> {
    if is_ordered || frame.units == WindowFrameUnits::Rows {
        return Some(frame.clone());
    }
    let is_edge =
        |bound: &WindowFrameBound| bound.is_unbounded() || *bound == WindowFrameBound::CurrentRow;
    (is_edge(&frame.start_bound) && is_edge(&frame.end_bound))
        .then(|| WindowFrame::new(None).into())
}

/// The error is the use of the function that the GPU lacks.
fn built_in(udf: &WindowUDFExpr, field: &FieldRef) -> Result<Call, &'static str> {
    let (function, arguments) = (udf.fun(), udf.args());
    let integer = |at: usize| i64::try_from(literal(arguments.get(at)?, &DataType::Int64)?).ok();
    let rankings = [
        (row_number::row_number_udwf(), Ranking::RowNumber),
        (rank::rank_udwf(), Ranking::Rank),
        (rank::dense_rank_udwf(), Ranking::DenseRank),
        (rank::percent_rank_udwf(), Ranking::PercentRank),
        (cume_dist::cume_dist_udwf(), Ranking::CumeDist),
    ];
    if let Some((_, ranking)) = rankings.into_iter().find(|(known, _)| known == function) {
        return Ok(Call::new(Function::Ranking(ranking), field.clone()));
    }
    let (function, ignores_nulls) = if *function == ntile::ntile_udwf() {
        let buckets = integer(0)
            .filter(|_| udf.create_evaluator().is_ok())
            .ok_or("with this argument")?;
        return Ok(Call::new(
            Function::Ranking(Ranking::Ntile(buckets as u64)),
            field.clone(),
        ));
    } else if function.inner().is::<lead_lag::WindowShift>() {
        let distance = arguments
            .get(1)
            .map_or(Some(1), |_| integer(1)?.checked_abs());
        let default = match arguments.get(2) {
            Some(default) => literal(default, field.data_type()),
            None => ScalarValue::try_from(field.data_type()).ok(),
        };
        let shift = distance
            .zip(default)
            // At a distance of 0 nothing shows whether it ignores nulls, and so whether it takes the default.
            .filter(|(distance, default)| *distance > 0 || default.is_null())
            .and_then(|(distance, default)| shift(udf, distance, default));
        shift.ok_or("with this offset or default")?
    } else if function.inner().is::<nth_value::NthValue>() {
        let distance = arguments
            .get(1)
            .map_or(Some(1), |_| integer(1)?.checked_abs());
        let distance = distance.filter(|distance| (1..=MAX_NTH).contains(distance));
        distance
            .and_then(|distance| nth(udf, distance as i32))
            .ok_or("with this argument")?
    } else {
        return Err("in a window");
    };
    Ok(Call {
        argument: udf.expressions().first().cloned(),
        ignores_nulls,
        ..Call::new(function, field.clone())
    })
}

/// Also returns whether it ignores nulls.
///
/// A call does not say that, nor whether the optimizer reversed it. But its evaluator says which rows
/// it reads, and one that ignores nulls reads to the partition's edge.
fn shift(udf: &WindowUDFExpr, distance: i64, default: ScalarValue) -> Option<(Function, bool)> {
    let (row, rows) = (usize::MAX / 4, usize::MAX / 2);
    let read = udf.create_evaluator().ok()?.get_range(row, rows).ok()?;
    let offset = if read.start < row {
        -distance
    } else {
        distance
    };
    Some((
        Function::Shift { offset, default },
        read.start == 0 || read.end == rows,
    ))
}

/// The same, from the value that it picks out of rising numbers between two nulls.
fn nth(udf: &WindowUDFExpr, distance: i32) -> Option<(Function, bool)> {
    let numbers = (1..=2 * distance + 1).map(Some);
    let frame: ArrayRef = Arc::new(Int32Array::from_iter(
        [None].into_iter().chain(numbers).chain([None]),
    ));
    let picked = udf
        .create_evaluator()
        .ok()?
        .evaluate(std::slice::from_ref(&frame), &(0..frame.len()));
    let (is_from_end, ignores_nulls) = match i32::try_from(picked.ok()?) {
        Ok(picked) => (
            picked > distance,
            [distance, distance + 2].contains(&picked),
        ),
        // It picked one of the nulls, so it is the first or the last value.
        Err(_) => {
            let picked = udf.create_evaluator().ok()?.evaluate(&[frame], &(0..2));
            (!picked.ok()?.is_null(), false)
        }
    };
    Some((
        Function::Nth((if is_from_end { -distance } else { distance }).into()),
        ignores_nulls,
    ))
}

pub fn in_aggregate(
    aggregate: &AggregateFunctionExpr,
    field: &FieldRef,
) -> Result<Call, CpuReason> {
    let unsupported = |usage| CpuReason::unsupported(aggregate.fun().name(), usage);
    if let Some(function) = unordered(aggregate.fun()) {
        return with_argument(function, aggregate, field).map_err(unsupported);
    }
    if !is_ordered(aggregate) {
        return Err(unsupported("beside an ordered aggregate"));
    }
    let (implementation, arguments) = (aggregate.fun().inner(), aggregate.expressions());
    let mut order_by = aggregate.order_bys().to_vec();
    let function = if implementation.is::<first_last::FirstValue>() {
        Some(Function::Nth(1))
    } else if implementation.is::<first_last::LastValue>() {
        Some(Function::Nth(-1))
    } else if implementation.is::<median::Median>() {
        Some(Function::Median)
    } else if implementation.is::<percentile_cont::PercentileCont>() {
        let is_descending = order_by.first().is_some_and(|key| key.options.descending);
        let fraction =
            literal(&arguments[1], &DataType::Float64).and_then(|value| f64::try_from(value).ok());
        let fraction = fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
        fraction.map(|fraction| {
            Function::Percentile(if is_descending {
                1.0 - fraction
            } else {
                fraction
            })
        })
    } else if implementation.is::<array_agg::ArrayAgg>() {
        Some(Function::ArrayAgg)
    } else if implementation.is::<string_agg::StringAgg>() {
        let delimiter = literal(&arguments[1], &DataType::Utf8);
        delimiter.map(|text| Function::StringAgg(text.try_as_str().flatten().unwrap_or("").into()))
    } else {
        return Err(unsupported("as an aggregate"));
    };
    let function = function.ok_or_else(|| unsupported("with this argument"))?;
    match function {
        Function::Median | Function::Percentile(_) => {
            order_by = vec![PhysicalSortExpr::new_default(arguments[0].clone())];
        }
        // These keep their meaning when the optimizer reverses their keys. The other two swap names.
        Function::ArrayAgg | Function::StringAgg(_) if aggregate.is_reversed() => {
            order_by = order_by.iter().map(PhysicalSortExpr::reverse).collect();
        }
        _ => {}
    }
    let call = with_argument(function, aggregate, field).map_err(unsupported)?;
    Ok(Call { order_by, ..call })
}

fn with_argument(
    function: Function,
    aggregate: &AggregateFunctionExpr,
    field: &FieldRef,
) -> Result<Call, &'static str> {
    let arguments = aggregate.expressions();
    if aggregate.is_distinct() && !matches!(function, Function::Min | Function::Max) {
        return Err("with DISTINCT");
    }
    if function == Function::Count && arguments.len() > 1 {
        return Err("of several values");
    }
    let is_constant = |expr: &PhysicalExprRef| {
        expr.downcast_ref::<Literal>()
            .is_some_and(|of| !of.value().is_null())
    };
    let argument = arguments.into_iter().next();
    Ok(Call {
        argument: argument.filter(|argument| function != Function::Count || !is_constant(argument)),
        ignores_nulls: aggregate.ignore_nulls()
            || !matches!(function, Function::Nth(_) | Function::ArrayAgg),
        ..Call::new(function, field.clone())
    })
}

fn literal(expr: &PhysicalExprRef, to: &DataType) -> Option<ScalarValue> {
    expr.downcast_ref::<Literal>()?.value().cast_to(to).ok()
}

/// Whether `expr` only compares, chooses and widens its columns and constants.
pub fn cannot_fail(expr: &PhysicalExprRef, input: &Schema) -> bool {
    let is_safe = if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        let widens = |from: DataType| {
            (*cast.cast_type() == DataType::Float64 && from.is_numeric())
                || cast.is_bigger_cast(&from)
        };
        cast.expr().data_type(input).is_ok_and(widens)
    } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
        matches!(binary.op(), And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq)
    } else {
        expr.is::<Column>()
            || expr.is::<Literal>()
            || expr.is::<CaseExpr>()
            || expr.is::<NotExpr>()
            || expr.is::<IsNullExpr>()
            || expr.is::<IsNotNullExpr>()
    };
    is_safe
        && expr
            .children()
            .into_iter()
            .all(|part| cannot_fail(part, input))
}
