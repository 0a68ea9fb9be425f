//! What is inside DataFusion's three kinds of window expression.

use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr,
    StandardWindowFunctionExpr, WindowExpr,
};

pub fn aggregate_of(expr: &dyn WindowExpr) -> Option<&AggregateFunctionExpr> {
    let any = expr.as_any();
    let plain = any
        .downcast_ref()
        .map(PlainAggregateWindowExpr::get_aggregate_expr);
    plain.or(any
        .downcast_ref()
        .map(SlidingAggregateWindowExpr::get_aggregate_expr))
}

/// For an aggregate. DataFusion exports no other way to see its filter.
pub fn has_filter(expr: &dyn WindowExpr) -> bool {
    !format!("{expr:?}").ends_with("filter: None }")
}

pub fn standard_function_of(expr: &dyn WindowExpr) -> Option<&dyn StandardWindowFunctionExpr> {
    let standard = expr.as_any().downcast_ref::<StandardWindowExpr>()?;
    Some(&**standard.get_standard_func_expr())
}
