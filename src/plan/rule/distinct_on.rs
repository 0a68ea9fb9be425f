//! Finds `DISTINCT ON … ORDER BY`, which DataFusion plans as an ordered `first_value` aggregate.
//!
//! It is the rows with `row_number() = 1` in a window over the groups.

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};

use super::above::Above;
use super::window::absorb_repartition;
use crate::engine::{Ranking, Window};
use crate::plan::Plan;
use crate::plan::job::{Job, Kind, Stock, is_exchange};

pub fn find(plan: &Plan, above: &Above) -> Option<Job> {
    let (stock, aggregate) = phases(plan, above)?;
    let groups = aggregate.group_expr().input_exprs();
    let order_by = aggregate.aggr_expr().first()?.order_bys();
    let values = first_values(aggregate, order_by)?;
    let input = aggregate.input();
    // An aggregate that counts on the order of its input cannot take a replay in another order.
    let properties = input.equivalence_properties();
    if !aggregate.group_expr().is_single()
        || groups.is_empty()
        // A group is both a key and an output, and a volatile one would differ between the two.
        || groups.iter().any(is_volatile)
        || aggregate.limit_options().is_some()
        || *aggregate.input_order_mode() != InputOrderMode::Linear
        || input.output_ordering().is_some()
        || properties.ordering_satisfy(order_by.to_vec()).ok()?
    {
        return None;
    }

    // GROUP BY takes the two zeros as equal, and `first_value` has its own order for nested types.
    let data_type = |expr: &PhysicalExprRef| expr.data_type(&input.schema()).ok();
    for group in &groups {
        data_type(group).filter(|t| !plain(t).is_floating() && !plain(t).is_nested())?;
    }
    for key in order_by {
        data_type(&key.expr).filter(|t| !plain(t).is_nested())?;
    }

    let group_keys = groups.iter().cloned().map(PhysicalSortExpr::new_default);
    let mut ordering = LexOrdering::new(group_keys)?;
    let partition_keys = ordering.len();
    ordering.extend(order_by.iter().cloned());
    let mut job = Job::new(stock, Kind::FirstOfGroups, ordering);
    job.outputs = [groups, values].concat();
    job.window = Some(Window {
        partition_keys,
        functions: vec![],
        keep: Some((Ranking::RowNumber, 1)),
    });
    let schema = plan.schema();
    let mut outputs = job.outputs.iter().zip(schema.fields());
    let same_types = outputs.all(|(e, field)| data_type(e).as_ref() == Some(field.data_type()));
    same_types.then_some(job)
}

/// All the operators of the aggregate that ends in `plan`, and the phase that reads the input.
fn phases<'a>(plan: &'a Plan, above: &Above) -> Option<(Stock, &'a AggregateExec)> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    let mut stock = Stock::new(plan);
    match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned => {
            absorb_repartition(&mut stock, above);
            Some((stock, last))
        }
        AggregateMode::Final | AggregateMode::FinalPartitioned => {
            let exchange = Some(last.input()).filter(|input| is_exchange(input))?;
            let first = exchange.children()[0].downcast_ref::<AggregateExec>()?;
            let several = last.properties().partitioning.partition_count() > 1;
            if *first.mode() != AggregateMode::Partial || (several && above.needs_partitioning) {
                return None;
            }
            stock.absorb_input();
            stock.absorb_input();
            Some((stock, first))
        }
        _ => None,
    }
}

/// The argument of each call, if all are a plain `first_value(… ORDER BY order_by)`.
fn first_values(
    aggregate: &AggregateExec,
    order_by: &[PhysicalSortExpr],
) -> Option<Vec<PhysicalExprRef>> {
    let calls = aggregate.aggr_expr().iter().zip(aggregate.filter_expr());
    calls
        .map(|(call, filter)| {
            let plain = filter.is_none() && !call.ignore_nulls() && !call.is_distinct();
            (plain && *call.fun() == *first_value_udaf() && call.order_bys() == order_by)
                .then(|| call.expressions().swap_remove(0))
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
