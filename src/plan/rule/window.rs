//! Finds windows whose functions need only the sorted order: the rankings, `lag` and `lead`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::functions_window::rank::{dense_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr,
    StandardWindowFunctionExpr, WindowExpr,
};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::partitioned_topk::{PartitionedTopKExec, WindowFnKind};
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, Partitioning};

use super::ancestors::Ancestors;
use super::{merge, sort};
use crate::engine::{Ranking, Window, WindowFunction};
use crate::plan::Plan;
use crate::plan::rewrite::{Attempt, ReplacedOperators, RewriteKind, SortRewrite, column_index};
use crate::policy::CpuReason;

const OTHER_KEYS: &str = "over a sort whose keys differ from the window's";

/// A window with the sort below it, and with the repartition below that where it can.
pub fn find(plan: &Plan, above: &Ancestors) -> Option<Attempt> {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let exprs = bounded.or_else(|| plan.downcast_ref().map(WindowAggExec::window_expr))?;
    Some(over_sort(plan, exprs, above))
}

/// The same, with the merge above it.
pub fn find_under_merge(plan: &Plan, above: &Ancestors) -> Option<SortRewrite> {
    let merge = plan.downcast_ref::<SortPreservingMergeExec>()?;
    // One sort of all partitions keeps every ordering of the window, so the merge no longer relies
    // on the repartition.
    let above_window = Ancestors {
        needs_partitioning: false,
        ..above.for_child(plan, 0)
    };
    let rewrite = find(merge.input(), &above_window)?.ok()?;
    // Without the repartition, a replay could not bring the rows of a window together again.
    if merge.fetch().is_some() || !rewrite.replaced.mixes_partitions() {
        return None;
    }
    merge::absorb(rewrite, plan)
}

/// The operator that `enable_window_topn` plans in place of the sort under a filtered window.
pub fn find_top_of_partitions(plan: &Plan) -> Option<SortRewrite> {
    let top = plan.downcast_ref::<PartitionedTopKExec>()?;
    let ranking = match top.fn_kind() {
        WindowFnKind::RowNumber => Ranking::RowNumber,
        WindowFnKind::Rank => Ranking::Rank,
    };
    let mut rewrite = SortRewrite::new(
        ReplacedOperators::new(plan),
        RewriteKind::FirstOfGroups,
        top.expr().clone(),
    );
    rewrite.window = Some(Window {
        partition_keys: top.partition_prefix_len(),
        functions: vec![],
        keep: Some((ranking, top.fetch() as u64)),
    });
    Some(rewrite)
}

/// Extends `replaced` over the hash repartition that it reads, unless an ancestor relies on that.
pub fn absorb_repartition(replaced: &mut ReplacedOperators, above: &Ancestors) {
    let repartition = replaced.input().downcast_ref::<RepartitionExec>();
    let hashed = repartition.is_some_and(|r| matches!(r.partitioning(), Partitioning::Hash(..)));
    if hashed && !above.needs_partitioning {
        replaced.absorb_input();
    }
}

fn over_sort(plan: &Plan, exprs: &[Arc<dyn WindowExpr>], above: &Ancestors) -> Attempt {
    let calls: Vec<_> = exprs.iter().map(Call::of).collect::<Result<_, _>>()?;
    let unsupported = |usage| calls[0].unsupported(usage);
    let window = plan
        .downcast_ref::<BoundedWindowAggExec>()
        .ok_or_else(|| unsupported("with this frame"))?;
    if window.input().is::<PartitionedTopKExec>() {
        return Err(unsupported("over the rows that enable_window_topn selects"));
    }
    let mut rewrite = sort::find_whole_rows(window.input())
        .filter(|rewrite| {
            window.input_order_mode == InputOrderMode::Sorted && rewrite.fetch.is_none()
        })
        .ok_or_else(|| unsupported("in a window that has no sort of its own"))?;
    let partition_keys = count_partition_keys(&rewrite.ordering, calls[0].expr)
        .ok_or_else(|| unsupported(OTHER_KEYS))?;
    let fields = window.schema().fields()[rewrite.outputs.len()..].to_vec();
    let mut functions = vec![];
    for (call, field) in calls.iter().zip(fields) {
        if count_partition_keys(&rewrite.ordering, call.expr) != Some(partition_keys) {
            return Err(call.unsupported(OTHER_KEYS));
        }
        let function = call.for_engine(field.data_type(), &mut rewrite)?;
        if above.stops_early
            && rewrite
                .shifted
                .iter()
                .any(|expr| column_index(expr).is_none())
        {
            let function = call.udf.fun().name().into();
            return Err(CpuReason::ShiftUnderLimit { function });
        }
        functions.push((field, function));
    }
    let bounds = above.upper_bounds.iter().filter_map(|&(column, bound)| {
        match functions.get(column.checked_sub(rewrite.outputs.len())?)? {
            (_, WindowFunction::Ranking(ranking)) => Some((*ranking, bound)),
            _ => None,
        }
    });
    rewrite.window = Some(Window {
        partition_keys,
        keep: bounds.min_by_key(|&(_, bound)| bound),
        functions,
    });
    rewrite.replaced.push(plan);
    absorb_repartition(&mut rewrite.replaced, above);
    rewrite.if_supported(calls[0].udf.fun().name())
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

/// A call of a window function that the engine has.
struct Call<'a> {
    expr: &'a dyn WindowExpr,
    udf: &'a WindowUDFExpr,
    /// `None` for `lag` and `lead`.
    ranking: Option<Ranking>,
}

impl<'a> Call<'a> {
    fn of(expr: &'a Arc<dyn WindowExpr>) -> Result<Self, CpuReason> {
        let expr = expr.as_ref();
        let lacks = |function| CpuReason::unsupported(function, "in a window");
        let udf = as_udf(expr).ok_or_else(|| lacks(aggregate_name(expr)))?;
        // Compared by identity: a user's function may go by one of these names.
        let known = [
            (row_number_udwf(), Some(Ranking::RowNumber)),
            (rank_udwf(), Some(Ranking::Rank)),
            (dense_rank_udwf(), Some(Ranking::DenseRank)),
            (lag_udwf(), None),
            (lead_udwf(), None),
        ];
        let known = known.into_iter().find(|(known, _)| known == udf.fun());
        let (_, ranking) = known.ok_or_else(|| lacks(udf.fun().name()))?;
        Ok(Self { expr, udf, ranking })
    }

    /// Adds the argument of a `lag` or `lead` to `rewrite`.
    fn for_engine(
        &self,
        result: &DataType,
        rewrite: &mut SortRewrite,
    ) -> Result<WindowFunction, CpuReason> {
        match self.ranking {
            Some(Ranking::Rank | Ranking::DenseRank)
                if !has_same_ties(&rewrite.ordering, self.expr) =>
            {
                Err(self.unsupported(OTHER_KEYS))
            }
            Some(ranking) => Ok(WindowFunction::Ranking(ranking)),
            None => {
                let direction =
                    direction(self.udf).ok_or_else(|| self.unsupported("with IGNORE NULLS"))?;
                shift(self.udf, direction, result, rewrite)
                    .ok_or_else(|| self.unsupported("with this offset or default"))
            }
        }
    }

    fn unsupported(&self, usage: &'static str) -> CpuReason {
        CpuReason::unsupported(self.udf.fun().name(), usage)
    }
}

fn as_udf(expr: &dyn WindowExpr) -> Option<&WindowUDFExpr> {
    let standard = expr.as_any().downcast_ref::<StandardWindowExpr>()?;
    standard.get_standard_func_expr().as_any().downcast_ref()
}

/// The name of an aggregate such as `sum`, or the whole text of any other expression.
fn aggregate_name(expr: &dyn WindowExpr) -> &str {
    let any = expr.as_any();
    let plain = any
        .downcast_ref()
        .map(PlainAggregateWindowExpr::get_aggregate_expr);
    let sliding = any
        .downcast_ref()
        .map(SlidingAggregateWindowExpr::get_aggregate_expr);
    plain
        .or(sliding)
        .map_or(expr.name(), |call| call.fun().name())
}

fn shift(
    call: &WindowUDFExpr,
    direction: i64,
    result: &DataType,
    rewrite: &mut SortRewrite,
) -> Option<WindowFunction> {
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
    rewrite.shifted.push(call.expressions().first()?.clone());
    Some(WindowFunction::Shift {
        column: rewrite.shifted.len() - 1,
        offset: direction * distance,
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
