//! Finds windows whose functions all follow from where the sorted keys change.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::functions_window::rank::{dense_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    StandardWindowExpr, StandardWindowFunctionExpr, WindowExpr,
};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::partitioned_topk::{PartitionedTopKExec, WindowFnKind};
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, Partitioning};

use super::above::Above;
use super::{merge, sort};
use crate::engine::{Ranking, Window, WindowFunction};
use crate::plan::Plan;
use crate::plan::job::{Job, Kind, Stock, column_index};

/// A window with the sort below it, and with the repartition below and the merge above
/// where it can.
pub fn find(plan: &Plan, above: &Above) -> Option<Job> {
    let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() else {
        return over_sort(plan, above);
    };
    // One sort in place of the merge has all the orders of the window.
    let above_window = Above {
        needs_partitioning: false,
        ..above.for_child(plan, 0)
    };
    let job = over_sort(merge.input(), &above_window)?;
    // Without the repartition, a replay could not bring the rows of a window together again.
    if merge.fetch().is_some() || !job.stock.mixes_partitions() {
        return None;
    }
    merge::absorb(job, plan)
}

/// What `enable_window_topn` makes of a sort under a filtered window.
pub fn find_top_of_partitions(plan: &Plan) -> Option<Job> {
    let top = plan.downcast_ref::<PartitionedTopKExec>()?;
    let ranking = match top.fn_kind() {
        WindowFnKind::RowNumber => Ranking::RowNumber,
        WindowFnKind::Rank => Ranking::Rank,
    };
    let mut job = Job::new(Stock::new(plan), Kind::FirstOfGroups, top.expr().clone());
    job.window = Some(Window {
        partition_keys: top.partition_prefix_len(),
        functions: vec![],
        keep: Some((ranking, top.fetch() as u64)),
    });
    Some(job)
}

/// Extends `stock` over the hash repartition that it reads, unless an ancestor relies on that.
pub fn absorb_repartition(stock: &mut Stock, above: &Above) {
    let repartition = stock.input().downcast_ref::<RepartitionExec>();
    let hashed = repartition.is_some_and(|r| matches!(r.partitioning(), Partitioning::Hash(..)));
    if hashed && !above.needs_partitioning {
        stock.absorb_input();
    }
}

fn over_sort(plan: &Plan, above: &Above) -> Option<Job> {
    let window = plan.downcast_ref::<BoundedWindowAggExec>()?;
    let mut job = sort::find_whole_rows(window.input())?;
    if window.input_order_mode != InputOrderMode::Sorted || job.fetch.is_some() {
        return None;
    }
    let exprs = window.window_expr();
    let partition_keys = count_partition_keys(&job.ordering, exprs[0].as_ref())?;
    let fields = window.schema().fields()[job.outputs.len()..].to_vec();
    let mut functions = vec![];
    for (expr, field) in exprs.iter().zip(fields) {
        if count_partition_keys(&job.ordering, expr.as_ref())? != partition_keys {
            return None;
        }
        let function = function(expr.as_ref(), field.data_type(), &mut job)?;
        functions.push((field, function));
    }
    // We evaluate what is shifted for every row, which may fail in one that DataFusion never reaches.
    if above.stops_early && job.shifted.iter().any(|expr| column_index(expr).is_none()) {
        return None;
    }
    let bounds = above.upper_bounds.iter().filter_map(|&(column, bound)| {
        match functions.get(column.checked_sub(job.outputs.len())?)? {
            (_, WindowFunction::Ranking(ranking)) => Some((*ranking, bound)),
            _ => None,
        }
    });
    job.window = Some(Window {
        partition_keys,
        keep: bounds.min_by_key(|&(_, bound)| bound),
        functions,
    });
    job.stock.push(plan);
    absorb_repartition(&mut job.stock, above);
    Some(job)
}

/// How many leading keys make up PARTITION BY, if they do.
fn count_partition_keys(ordering: &LexOrdering, expr: &dyn WindowExpr) -> Option<usize> {
    let partition_by = expr.partition_by();
    let leading = ordering.iter().map(|key| &key.expr);
    let leading: Vec<_> = leading.take_while(|e| partition_by.contains(e)).collect();
    let complete = partition_by.iter().all(|e| leading.contains(&e));
    complete.then_some(leading.len())
}

/// Whether rows that tie in the window also tie in the sort, which may have further keys.
fn has_same_ties(ordering: &LexOrdering, expr: &dyn WindowExpr) -> bool {
    let ordered = |key: &PhysicalSortExpr| expr.order_by().iter().any(|by| by.expr.eq(&key.expr));
    let sorted = |by: &PhysicalSortExpr| ordering.iter().any(|key| key.expr.eq(&by.expr));
    let mut keys = ordering.iter();
    keys.all(|key| ordered(key) || expr.partition_by().contains(&key.expr))
        && expr.order_by().iter().all(sorted)
}

fn function(expr: &dyn WindowExpr, result: &DataType, job: &mut Job) -> Option<WindowFunction> {
    let standard = expr.as_any().downcast_ref::<StandardWindowExpr>()?;
    let call = standard.get_standard_func_expr().as_any();
    let call = call.downcast_ref::<WindowUDFExpr>()?;
    // Compared by identity: a user's function may go by one of these names.
    let function = call.fun();
    let ranking = if *function == row_number_udwf() {
        Ranking::RowNumber
    } else if *function == rank_udwf() && has_same_ties(&job.ordering, expr) {
        Ranking::Rank
    } else if *function == dense_rank_udwf() && has_same_ties(&job.ordering, expr) {
        Ranking::DenseRank
    } else if *function == lag_udwf() || *function == lead_udwf() {
        return shift(call, result, job);
    } else {
        return None;
    };
    Some(WindowFunction::Ranking(ranking))
}

fn shift(call: &WindowUDFExpr, result: &DataType, job: &mut Job) -> Option<WindowFunction> {
    let distance = match call.args().get(1) {
        None => 1,
        Some(offset) => i64::try_from(literal(offset, &DataType::Int64)?)
            .ok()?
            .checked_abs()?,
    };
    let default = match call.args().get(2) {
        None => ScalarValue::try_from(result).ok()?,
        Some(default) => literal(default, result)?,
    };
    let offset = direction(call)? * distance;
    job.shifted.push(call.expressions().first()?.clone());
    Some(WindowFunction::Shift {
        column: job.shifted.len() - 1,
        offset,
        default: default.to_array().ok()?,
    })
}

/// -1 if the call looks back and 1 if it looks ahead. `None` for IGNORE NULLS.
///
/// The call does not say whether the optimizer reversed it or whether it ignores nulls, but its
/// evaluator says which rows it reads. One that ignores nulls reads to the partition's edge.
fn direction(call: &WindowUDFExpr) -> Option<i64> {
    let (row, rows) = (usize::MAX / 4, usize::MAX / 2);
    let read = call.create_evaluator().ok()?.get_range(row, rows).ok()?;
    (read.start > 0 && read.end < rows).then_some(if read.start < row { -1 } else { 1 })
}

fn literal(expr: &PhysicalExprRef, to: &DataType) -> Option<ScalarValue> {
    expr.downcast_ref::<Literal>()?.value().cast_to(to).ok()
}
