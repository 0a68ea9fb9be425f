//! Finds a window, with the sort below it and all above it that can share its upload: further windows,
//! their sorts and exchanges, an `ORDER BY`, and the projections between them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::expressions::{LambdaExpr, Literal, lit};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::partitioned_topk::{PartitionedTopKExec, WindowFnKind};
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    Distribution, ExecutionPlanProperties, InputOrderMode, Partitioning,
};

use super::ancestors::Ancestors;
use super::{calls, sort};
use crate::engine::{Ranking, WindowRows};
use crate::plan::Plan;
use crate::plan::rewrite::{
    Attempt, Call, CallStep, Calls, Function, ReplacedOperators, RewriteKind, SortRewrite,
    column_index, input_columns, is_exchange,
};
use crate::policy::CpuReason;

/// What the operators of one rewrite may include.
#[derive(Clone, Copy)]
struct Reach {
    /// Exchanges, since nothing above relies on which partition a row is in.
    may_mix: bool,
    /// More than one sort.
    may_sort_again: bool,
}

/// `None` unless `plan` is a window, or can be done together with one below it.
pub fn find(plan: &Plan, above: &Ancestors, may_sort_again: bool) -> Option<Attempt> {
    let reach = Reach {
        may_mix: above.may_mix(plan),
        may_sort_again,
    };
    let mut rewrite = match expressions(plan) {
        Some(exprs) => match window(plan, exprs, above, reach) {
            Ok(rewrite) => rewrite,
            Err(reason) => return Some(Err(reason)),
        },
        None => ending_at(plan, above, reach).filter(is_worth_ending)?,
    };
    keep_top_ranks(&mut rewrite, above);
    Some(Ok(rewrite))
}

/// `None` unless `plan` is one of DataFusion's two window operators.
pub fn expressions(plan: &Plan) -> Option<&[Arc<dyn WindowExpr>]> {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or_else(|| plan.downcast_ref().map(WindowAggExec::window_expr))
}

/// Whether the window operator `plan` takes its input in several partitions.
pub fn is_partitioned(plan: &Plan) -> bool {
    let requirements = plan.input_distribution_requirements();
    !matches!(
        requirements.child_distribution(0),
        Some(Distribution::SinglePartition)
    )
}

/// The operator that `enable_window_topn` plans in place of the sort under a filtered window.
pub fn find_top_of_partitions(plan: &Plan) -> Option<SortRewrite> {
    let top = plan.downcast_ref::<PartitionedTopKExec>()?;
    let (partition_by, order_by) = top.expr().split_at(top.partition_prefix_len());
    let (ranking, order_by) = match top.fn_kind() {
        WindowFnKind::RowNumber => (Ranking::RowNumber, &[][..]),
        WindowFnKind::Rank => (Ranking::Rank, order_by),
    };
    let call = Call {
        partition_by: partition_by.to_vec(),
        order_by: order_by.to_vec(),
        ..Call::new(
            Function::Ranking(ranking),
            Field::new("rank", DataType::UInt64, false).into(),
        )
    };
    let replaced = ReplacedOperators::new(plan);
    let mut rewrite = SortRewrite::new(replaced, RewriteKind::FirstOfGroups, top.expr().clone());
    rewrite.calls = Some(Calls {
        steps: vec![CallStep::Call(call.into())],
        rows: WindowRows::TopRanks {
            function: 0,
            max_rank: top.fetch() as u64,
        },
    });
    Some(rewrite)
}

/// Extends `replaced` over the hash repartition that it reads, if it reads one.
pub fn absorb_repartition(replaced: &mut ReplacedOperators) {
    let repartition = replaced.input().downcast_ref::<RepartitionExec>();
    if repartition.is_some_and(|r| matches!(r.partitioning(), Partitioning::Hash(..))) {
        replaced.absorb_input();
    }
}

/// A sort is. A projection is if it drops a column, which then need not be uploaded or downloaded.
fn is_worth_ending(rewrite: &SortRewrite) -> bool {
    let top = rewrite.replaced.top();
    match top.downcast_ref::<ProjectionExec>() {
        Some(projection) => {
            let exprs = Vec::from_iter(projection.expr().iter().map(|column| column.expr.clone()));
            let width = projection.input().schema().fields().len();
            input_columns(&exprs, width).len() < width
        }
        None => !is_exchange(top) || top.is::<SortPreservingMergeExec>(),
    }
}

/// Drops the rows that a filter above, such as `rank <= 3`, would.
fn keep_top_ranks(rewrite: &mut SortRewrite, above: &Ancestors) {
    let width = rewrite.replaced.input().schema().fields().len();
    let Some(calls) = rewrite
        .calls
        .as_mut()
        .filter(|calls| calls.rows == WindowRows::All)
    else {
        return;
    };
    let bounds = above.upper_bounds.iter().filter_map(|&(column, max_rank)| {
        let function = column_index(&rewrite.outputs[column])?.checked_sub(width)?;
        let call = calls.calls().nth(function)?;
        matches!(call.function, Function::Ranking(ranking) if ranking.is_rank())
            .then_some((max_rank, function))
    });
    if let Some((max_rank, function)) = bounds.min() {
        calls.rows = WindowRows::TopRanks { function, max_rank };
    }
}

/// The rewrite of `plan` and the operators below it, if those have a window that the GPU takes.
fn ending_at(plan: &Plan, above: &Ancestors, reach: Reach) -> Option<SortRewrite> {
    if let Some(exprs) = expressions(plan) {
        return window(plan, exprs, above, reach).ok();
    }
    let sort = sort::find_whole_rows(plan);
    let operators = match &sort {
        Some(sort) if reach.may_sort_again => sort.replaced.clone(),
        None if plan.is::<ProjectionExec>() || is_exchange(plan) => ReplacedOperators::new(plan),
        _ => return None,
    };
    let mut rewrite = ending_at(operators.input(), &above.for_input_of(&operators), reach)?;
    // The order within a partition of the input would be lost among the others.
    let keeps_input_order =
        rewrite.kind == RewriteKind::Streamed && rewrite.replaced.input_partitions() > 1;
    if operators.mixes_partitions() && (!reach.may_mix || keeps_input_order) {
        return None;
    }

    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let outputs = projection.expr().iter().map(|column| &column.expr);
        let outputs = outputs.map(|expr| substitute(expr, &rewrite).filter(|_| !has_lambda(expr)));
        rewrite.outputs = outputs.collect::<Option<_>>()?;
    } else {
        let fetch = sort.as_ref().map_or(plan.fetch(), |sort| sort.fetch);
        let merge = plan.downcast_ref().map(SortPreservingMergeExec::expr);
        let keys = sort.as_ref().map(|sort| &sort.ordering).or(merge);
        let keys = keys.map_or(Some(vec![]), |keys| substitute_keys(keys, &rewrite))?;
        let is_in_order = last_sort(&rewrite).starts_with(&keys);
        let calls = rewrite
            .calls
            .as_mut()
            .filter(|calls| calls.rows == WindowRows::All)?;
        if !is_in_order {
            // A merge by other keys keeps orders that a new sort would not.
            sort?;
            calls.steps.push(CallStep::Sort(LexOrdering::new(keys)?));
        }
        if let Some(rows) = fetch {
            (plan.output_partitioning().partition_count() == 1).then_some(())?;
            calls.rows = WindowRows::First(rows);
        }
    }
    operators
        .operators()
        .iter()
        .for_each(|operator| rewrite.replaced.push(operator));
    rewrite.for_engine().is_ok().then_some(rewrite)
}

fn window(plan: &Plan, exprs: &[Arc<dyn WindowExpr>], above: &Ancestors, reach: Reach) -> Attempt {
    let (input, schema) = (plan.children()[0], plan.schema());
    let fields = &schema.fields()[input.schema().fields().len()..];
    let calls = exprs
        .iter()
        .zip(fields)
        .map(|(expr, field)| calls::in_window(expr, field));
    let calls: Vec<_> = calls.collect::<Result<_, _>>()?;
    let unsupported = |usage| CpuReason::unsupported(calls[0].function.name(), usage);
    let mode = plan
        .downcast_ref::<BoundedWindowAggExec>()
        .map(|bounded| &bounded.input_order_mode);
    if mode.is_some_and(|mode| *mode != InputOrderMode::Sorted) {
        return Err(unsupported(
            "in a window whose input is not sorted by partition",
        ));
    }
    if input.is::<PartitionedTopKExec>() {
        return Err(unsupported("over the rows that enable_window_topn selects"));
    }
    let may_fail = |call: &&Call| {
        call.argument
            .as_ref()
            .is_some_and(|expr| !calls::cannot_fail(expr, &input.schema()))
    };
    if let Some(call) = calls.iter().find(may_fail).filter(|_| above.stops_early) {
        let function = call.function.name().into();
        return Err(CpuReason::ExpressionUnderLimit { function });
    }

    let with_calls = |rewrite| with_calls(rewrite, plan, &calls);
    if let Some(rewrite) = ending_at(input, &above.for_child(plan, 0), reach).and_then(with_calls) {
        return Ok(rewrite);
    }
    let partition_keys =
        partition_keys(plan).ok_or_else(|| unsupported("with these partitions"))?;
    let rewrite = match sort::find_whole_rows(input).filter(|sort| sort.fetch.is_none()) {
        Some(mut sort) => {
            // DataFusion leaves out of its sort a key that is constant, or that follows from others.
            if !are_leading(&partition_keys, &sort.ordering) {
                let keys = partition_keys.iter().chain(&sort.ordering).cloned();
                sort.ordering = LexOrdering::new(keys).unwrap_or(sort.ordering);
            }
            if reach.may_mix {
                absorb_repartition(&mut sort.replaced);
            }
            sort
        }
        None if above.stops_early => return Err(CpuReason::LimitOverSortedPrefix),
        // The engine's sort is stable, so it leaves these rows as they are.
        None => {
            let constant = || [PhysicalSortExpr::new_default(lit(false))].into();
            let keys = LexOrdering::new(partition_keys).unwrap_or_else(constant);
            SortRewrite::new(ReplacedOperators::new(plan), RewriteKind::Streamed, keys)
        }
    };
    with_calls(rewrite).ok_or_else(|| unsupported("for these types or keys"))
}

/// The keys of `PARTITION BY`, in the order and the directions that the window's input has.
fn partition_keys(plan: &Plan) -> Option<Vec<PhysicalSortExpr>> {
    let bounded = plan
        .downcast_ref()
        .map(BoundedWindowAggExec::partition_by_sort_keys);
    let keys = bounded.or_else(|| {
        plan.downcast_ref()
            .map(WindowAggExec::partition_by_sort_keys)
    });
    let mut keys = keys?.ok()?;
    keys.retain(|key| !key.expr.is::<Literal>());
    Some(keys)
}

fn are_leading(keys: &[PhysicalSortExpr], ordering: &[PhysicalSortExpr]) -> bool {
    let has = |keys: &[PhysicalSortExpr], key: &PhysicalSortExpr| {
        keys.iter().any(|of| of.expr.eq(&key.expr))
    };
    let leading = ordering.iter().take_while(|key| has(keys, key)).count();
    keys.iter().all(|key| has(&ordering[..leading], key))
}

fn last_sort(rewrite: &SortRewrite) -> &LexOrdering {
    let later = rewrite
        .calls
        .as_ref()
        .and_then(|calls| calls.sorts().next_back());
    later.unwrap_or(&rewrite.ordering)
}

/// Adds the window `plan`, whose calls read the outputs of `rewrite`.
fn with_calls(mut rewrite: SortRewrite, plan: &Plan, calls: &[Call]) -> Option<SortRewrite> {
    for call in calls {
        let sorted_by = last_sort(&rewrite);
        // The sort's own expression, so that a volatile one has the same values for both.
        let as_sorted = |keys: &[PhysicalSortExpr], keeps_direction: bool| {
            let mut keys = substitute_keys(keys, &rewrite)?;
            for key in &mut keys {
                if let Some(sorted) = sorted_by.iter().find(|sorted| sorted.expr.eq(&key.expr)) {
                    key.expr = sorted.expr.clone();
                    key.options = if keeps_direction {
                        key.options
                    } else {
                        sorted.options
                    };
                }
            }
            Some(keys)
        };
        let argument = call
            .argument
            .as_ref()
            .map(|expr| substitute(expr, &rewrite));
        let call = Call {
            argument: argument.map_or(Some(None), |substituted| substituted.map(Some))?,
            partition_by: as_sorted(&call.partition_by, false)
                .filter(|keys| are_leading(keys, sorted_by))?,
            order_by: as_sorted(&call.order_by, true)?,
            ..call.clone()
        };
        let result = rewrite.add_call(call)?;
        rewrite.outputs.push(result);
    }
    if !Arc::ptr_eq(rewrite.replaced.top(), plan) {
        rewrite.replaced.push(plan);
    }
    rewrite.for_engine().is_ok().then_some(rewrite)
}

/// `expr`, which reads the outputs of `rewrite`, in terms of what those read.
fn substitute(expr: &PhysicalExprRef, rewrite: &SortRewrite) -> Option<PhysicalExprRef> {
    let mut is_sound = true;
    let substituted = expr.clone().transform_up(|part| {
        let Some(index) = column_index(&part) else {
            return Ok(Transformed::no(part));
        };
        let source = &rewrite.outputs[index];
        if column_index(source) == Some(index) {
            return Ok(Transformed::no(part));
        }
        // A volatile one would differ between its uses, and a lambda numbers its own columns.
        is_sound &= !is_volatile(source) && !has_lambda(expr);
        Ok(Transformed::yes(source.clone()))
    });
    substituted.data().ok().filter(|_| is_sound)
}

fn substitute_keys(
    keys: &[PhysicalSortExpr],
    rewrite: &SortRewrite,
) -> Option<Vec<PhysicalSortExpr>> {
    let key = |key: &PhysicalSortExpr| {
        Some(PhysicalSortExpr::new(
            substitute(&key.expr, rewrite)?,
            key.options,
        ))
    };
    keys.iter().map(key).collect()
}

fn has_lambda(expr: &PhysicalExprRef) -> bool {
    expr.exists(|part| Ok(part.is::<LambdaExpr>()))
        .unwrap_or(true)
}
