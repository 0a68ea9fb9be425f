//! Finds aggregates that are sorts: `median`, `percentile_cont`, and calls with an `ORDER BY`.
//! DataFusion also plans `DISTINCT ON … ORDER BY` as one, with `first_value`.
//!
//! The rows are sorted by their groups and then for one call after another, all in one upload.

use arrow::datatypes::DataType;
use datafusion::physical_expr::expressions::case;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, AggregateOutputMode};
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};

use super::ancestors::Ancestors;
use super::window::absorb_repartition;
use super::{calls, sort};
use crate::engine::WindowRows;
use crate::plan::Plan;
use crate::plan::rewrite::{
    Attempt, Call, CallStep, Calls, Function, ReplacedOperators, RewriteKind, SortRewrite,
    column_index, is_exchange,
};
use crate::policy::CpuReason;

/// `None` unless `plan` is the last phase of an aggregate that has an ordered call.
pub fn find(plan: &Plan, above: &Ancestors) -> Option<Attempt> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    if last.mode().output_mode() != AggregateOutputMode::Final {
        return None;
    }
    let name = last
        .aggr_expr()
        .iter()
        .find(|call| calls::is_ordered(call))?
        .fun()
        .name();
    let unsupported = |usage| CpuReason::unsupported(name, usage);
    let attempt = || {
        let (replaced, first) = phases(plan, above)
            .ok_or_else(|| unsupported("where other operators rely on its partitions"))?;
        let (groups, calls) = (
            groups(plan, first).map_err(unsupported)?,
            read_calls(plan, first)?,
        );
        let rewrite = rewrite(replaced, first, groups, calls);
        rewrite
            .filter(|rewrite| rewrite.for_engine().is_ok())
            .ok_or_else(|| unsupported("for these types"))
    };
    Some(attempt())
}

/// All the operators of the aggregate that ends in `plan`, and the phase that reads the input.
fn phases<'a>(plan: &'a Plan, above: &Ancestors) -> Option<(ReplacedOperators, &'a AggregateExec)> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    let may_mix = above.may_mix(plan);
    let mut replaced = ReplacedOperators::new(plan);
    let first = match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned => last,
        AggregateMode::Final | AggregateMode::FinalPartitioned if may_mix => {
            let exchange = Some(last.input()).filter(|input| is_exchange(input))?;
            let first = exchange.children()[0].downcast_ref::<AggregateExec>()?;
            replaced.absorb_input();
            replaced.absorb_input();
            Some(first).filter(|first| *first.mode() == AggregateMode::Partial)?
        }
        _ => return None,
    };
    // The sort that DataFusion plans for a call with an ORDER BY.
    if sort::each_partition(replaced.input()).is_some_and(|sort| sort.fetch.is_none()) {
        replaced.absorb_input();
    }
    if may_mix {
        absorb_repartition(&mut replaced);
    }
    Some((replaced, first))
}

/// The keys of the groups, in an order that gives any that `plan` promises. The error is the use that
/// the GPU lacks.
fn groups(plan: &Plan, first: &AggregateExec) -> Result<Vec<PhysicalSortExpr>, &'static str> {
    let groups = first.group_expr().input_exprs();
    if !first.group_expr().is_single() {
        return Err("with grouping sets");
    }
    // A group is both a key and an output, and a volatile one would differ between the two.
    if groups.iter().any(is_volatile) {
        return Err("grouped by a volatile expression");
    }
    if first.limit_options().is_some() {
        return Err("with a LIMIT on its groups");
    }
    // GROUP BY takes the two zeros as equal.
    let is_exact = |of: &DataType| !of.is_floating() && !of.is_nested();
    if !groups
        .iter()
        .all(|group| has_plain_type(group, first, is_exact))
    {
        return Err("grouped by floats or nested values");
    }
    let mut orderings = plan.equivalence_properties().oeq_class().iter();
    let promised = orderings.next().into_iter().flatten().map(|key| {
        let group = groups.get(column_index(&key.expr)?)?;
        Some(PhysicalSortExpr::new(group.clone(), key.options))
    });
    let promised: Option<Vec<_>> = promised.collect();
    let promised = promised
        .filter(|_| orderings.next().is_none())
        .ok_or("whose output has other orders")?;
    let keys = promised
        .into_iter()
        .chain(groups.into_iter().map(PhysicalSortExpr::new_default));
    Ok(LexOrdering::new(keys).map_or(vec![], Into::into))
}

/// Whether the type of `expr`, without its encoding, is `wanted`.
fn has_plain_type(
    expr: &PhysicalExprRef,
    aggregate: &AggregateExec,
    wanted: fn(&DataType) -> bool,
) -> bool {
    fn plain(data_type: &DataType) -> &DataType {
        match data_type {
            DataType::Dictionary(_, values) => plain(values),
            DataType::RunEndEncoded(_, values) => plain(values.data_type()),
            _ => data_type,
        }
    }
    expr.data_type(&aggregate.input().schema())
        .is_ok_and(|of| wanted(plain(&of)))
}

fn read_calls(plan: &Plan, first: &AggregateExec) -> Result<Vec<Call>, CpuReason> {
    let schema = plan.schema();
    let fields = &schema.fields()[schema.fields().len() - first.aggr_expr().len()..];
    let calls = first
        .aggr_expr()
        .iter()
        .zip(first.filter_expr())
        .zip(fields);
    let read = calls.map(|((aggregate, filter), field)| {
        let unsupported = |usage| CpuReason::unsupported(aggregate.fun().name(), usage);
        let mut call = calls::in_aggregate(aggregate, field)?;
        // DataFusion's aggregates have their own order for nested types.
        if !(call.order_by.iter()).all(|key| has_plain_type(&key.expr, first, |of| !of.is_nested()))
        {
            return Err(unsupported("ordered by nested values"));
        }
        // With no groups, DataFusion evaluates nothing for the rows that the filter drops.
        if let Some(filter) = filter.as_ref().filter(|_| first.group_expr().is_empty()) {
            let keys = call.order_by.iter_mut().map(|key| &mut key.expr);
            for expr in keys
                .chain(&mut call.argument)
                .filter(|expr| !calls::cannot_fail(expr, &first.input().schema()))
            {
                // Each copy of these would have values of its own.
                if is_volatile(filter) || is_volatile(expr) {
                    return Err(unsupported(
                        "of an expression, with a FILTER and volatile values",
                    ));
                }
                *expr = case(None, vec![(filter.clone(), expr.clone())], None)
                    .map_err(|_| unsupported("with this FILTER"))?;
            }
        }
        call.filter = filter.clone();
        Ok(call)
    });
    read.collect()
}

fn rewrite(
    replaced: ReplacedOperators,
    first: &AggregateExec,
    groups: Vec<PhysicalSortExpr>,
    calls: Vec<Call>,
) -> Option<SortRewrite> {
    let mut orders: Vec<&[PhysicalSortExpr]> = vec![];
    for call in &calls {
        if !orders.iter().any(|known| known.starts_with(&call.order_by)) {
            orders.retain(|known| !call.order_by.starts_with(known));
            orders.push(&call.order_by);
        }
    }
    let sort_for =
        |order: &[PhysicalSortExpr]| LexOrdering::new(groups.iter().chain(order).cloned());
    let holds_values =
        |call: &Call| !call.order_by.is_empty() && !matches!(call.function, Function::Nth(_));
    let has_sort = replaced
        .operators()
        .iter()
        .any(|operator| sort::keys_of(operator).is_some());
    let kind = match first.input_order_mode() {
        _ if has_sort => RewriteKind::Sort,
        InputOrderMode::Linear if calls.iter().any(holds_values) => RewriteKind::Sort,
        InputOrderMode::Linear => RewriteKind::FirstOfGroups,
        _ => RewriteKind::Streamed,
    };
    let mut rewrite = SortRewrite::new(replaced, kind, sort_for(orders[0])?);
    rewrite.calls = Some(Calls {
        steps: vec![],
        rows: WindowRows::Groups(groups.len()),
    });

    let mut results = vec![None; calls.len()];
    for (index, order) in orders.iter().enumerate() {
        if index > 0 {
            rewrite
                .calls
                .as_mut()?
                .steps
                .push(CallStep::Sort(sort_for(order)?));
        }
        for (call, result) in calls.iter().zip(&mut results) {
            if result.is_none() && order.starts_with(&call.order_by) {
                *result = rewrite.add_call(call.clone());
            }
        }
    }
    let groups = first.group_expr().input_exprs().into_iter().map(Some);
    rewrite.outputs = groups.chain(results).collect::<Option<_>>()?;
    Some(rewrite)
}
