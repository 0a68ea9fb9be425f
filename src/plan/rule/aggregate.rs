//! Finds ordered aggregates. The GPU computes one: `first_value(… ORDER BY …)` with `GROUP BY`,
//! which is also how DataFusion plans `DISTINCT ON … ORDER BY`.
//!
//! Its result is the rows with `row_number() = 1` in a window over the groups.

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::median::median_udaf;
use datafusion::functions_aggregate::percentile_cont::percentile_cont_udaf;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, AggregateOutputMode};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};

use super::ancestors::Ancestors;
use super::window::absorb_repartition;
use crate::engine::{Ranking, Window};
use crate::plan::Plan;
use crate::plan::rewrite::{Attempt, ReplacedOperators, RewriteKind, SortRewrite, is_exchange};
use crate::policy::CpuReason;

const FIRST_VALUE: &str = "first_value";

/// `None` unless `plan` is the last phase of an aggregate that has an ordered call.
pub fn find(plan: &Plan, above: &Ancestors) -> Option<Attempt> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    if last.mode().output_mode() != AggregateOutputMode::Final {
        return None;
    }
    let calls = last.aggr_expr().iter().filter(|call| is_ordered(call));
    let mut functions = calls.map(|call| call.fun()).peekable();
    functions.peek()?;
    Some(
        match functions.find(|&function| *function != *first_value_udaf()) {
            Some(other) => Err(CpuReason::unsupported(other.name(), "as an aggregate")),
            None => first_of_groups(plan, above)
                .map_err(|usage| CpuReason::unsupported(FIRST_VALUE, usage))
                .and_then(|rewrite| rewrite.if_supported(FIRST_VALUE)),
        },
    )
}

/// Whether the call has an `ORDER BY` that affects its result, or orders its values by itself.
fn is_ordered(call: &AggregateFunctionExpr) -> bool {
    let percentiles = [median_udaf(), percentile_cont_udaf()];
    !call.order_bys().is_empty() || percentiles.iter().any(|function| **function == *call.fun())
}

/// The error is the use of `first_value` that the GPU lacks.
fn first_of_groups(plan: &Plan, above: &Ancestors) -> Result<SortRewrite, &'static str> {
    let (replaced, aggregate) =
        phases(plan, above).ok_or("where other operators rely on its partitions")?;
    let groups = aggregate.group_expr().input_exprs();
    let order_by = aggregate.aggr_expr()[0].order_bys();
    let values = first_values(aggregate, order_by)?;
    let input = aggregate.input();
    if !aggregate.group_expr().is_single() {
        return Err("with grouping sets");
    }
    // A group is both a key and an output, and a volatile one would differ between the two.
    if groups.iter().any(is_volatile) {
        return Err("grouped by a volatile expression");
    }
    if aggregate.limit_options().is_some() {
        return Err("with a LIMIT on its groups");
    }
    // An aggregate that counts on the order of its input cannot take a replay in another order.
    let properties = input.equivalence_properties();
    if *aggregate.input_order_mode() != InputOrderMode::Linear
        || input.output_ordering().is_some()
        || properties
            .ordering_satisfy(order_by.to_vec())
            .unwrap_or(true)
    {
        return Err("over sorted input");
    }

    // GROUP BY takes the two zeros as equal, and `first_value` has its own order for nested types.
    let data_type = |expr: &PhysicalExprRef| expr.data_type(&input.schema()).ok();
    for group in &groups {
        let exact = data_type(group).filter(|t| !plain(t).is_floating() && !plain(t).is_nested());
        exact.ok_or("grouped by floats or nested values")?;
    }
    for key in order_by {
        let flat = data_type(&key.expr).filter(|t| !plain(t).is_nested());
        flat.ok_or("ordered by nested values")?;
    }

    let group_keys = groups.iter().cloned().map(PhysicalSortExpr::new_default);
    let mut ordering = LexOrdering::new(group_keys).ok_or("without GROUP BY")?;
    let partition_keys = ordering.len();
    ordering.extend(order_by.iter().cloned());
    let mut rewrite = SortRewrite::new(replaced, RewriteKind::FirstOfGroups, ordering);
    rewrite.outputs = [groups, values].concat();
    rewrite.window = Some(Window {
        partition_keys,
        functions: vec![],
        keep: Some((Ranking::RowNumber, 1)),
    });
    let schema = plan.schema();
    let mut outputs = rewrite.outputs.iter().zip(schema.fields());
    let same_types = outputs.all(|(e, field)| data_type(e).as_ref() == Some(field.data_type()));
    same_types.then_some(rewrite).ok_or("for these types")
}

/// All the operators of the aggregate that ends in `plan`, and the phase that reads the input.
fn phases<'a>(plan: &'a Plan, above: &Ancestors) -> Option<(ReplacedOperators, &'a AggregateExec)> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    let mut replaced = ReplacedOperators::new(plan);
    match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned => {
            absorb_repartition(&mut replaced, above);
            Some((replaced, last))
        }
        AggregateMode::Final | AggregateMode::FinalPartitioned => {
            let exchange = Some(last.input()).filter(|input| is_exchange(input))?;
            let first = exchange.children()[0].downcast_ref::<AggregateExec>()?;
            let several = last.properties().partitioning.partition_count() > 1;
            if *first.mode() != AggregateMode::Partial || (several && above.needs_partitioning) {
                return None;
            }
            replaced.absorb_input();
            replaced.absorb_input();
            Some((replaced, first))
        }
        _ => None,
    }
}

/// The argument of each call, if all are a plain `first_value(… ORDER BY order_by)`.
fn first_values(
    aggregate: &AggregateExec,
    order_by: &[PhysicalSortExpr],
) -> Result<Vec<PhysicalExprRef>, &'static str> {
    let calls = aggregate.aggr_expr().iter().zip(aggregate.filter_expr());
    calls
        .map(|(call, filter)| {
            if *call.fun() != *first_value_udaf() || call.order_bys() != order_by {
                Err("beside another aggregate or another ORDER BY")
            } else if filter.is_some() || call.ignore_nulls() || call.is_distinct() {
                Err("with FILTER, DISTINCT or IGNORE NULLS")
            } else {
                Ok(call.expressions().swap_remove(0))
            }
        })
        .collect()
}

/// The type without its encoding.
fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        DataType::RunEndEncoded(_, values) => plain(values.data_type()),
        _ => data_type,
    }
}
