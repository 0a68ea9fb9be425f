//! New DataFusion operators that do the engine's work on the engine's columns.
//!
//! They finish a sort whose rows come back from the engine in a form that the replaced operators
//! cannot read.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use crate::engine::{SortKey, SortSpec};
use crate::plan::Plan;
use crate::plan::limit::with_exact_top_k;
use crate::plan::rewrite::{ReplacedOperators, all_columns};

/// Operators over `input`, which has the schema of `spec`.
///
/// They have the partitions of `replaced`, and its output as their leading columns.
pub fn operators(replaced: &ReplacedOperators, spec: &SortSpec, input: Plan) -> Result<Plan> {
    let keys = ordering(spec)?;
    match (&spec.window, replaced.top().downcast_ref::<AggregateExec>()) {
        (None, _) => sort(replaced, keys, spec.limit, input),
        (Some(window), Some(aggregate)) => {
            let columns = all_columns(&spec.schema);
            let outputs = &columns[..spec.output_columns];
            let (groups, values) = outputs.split_at(aggregate.group_expr().expr().len());
            first_values(
                replaced,
                groups,
                values,
                &keys[window.partition_keys..],
                input,
            )
        }
        (Some(_), None) => internal_err!("the replay of a window needs every input column"),
    }
}

/// The keys of `spec`, as columns of its schema.
pub fn ordering(spec: &SortSpec) -> Result<LexOrdering> {
    let columns = all_columns(&spec.schema);
    let expr = |key: &SortKey| PhysicalSortExpr::new(columns[key.column].clone(), key.options);
    LexOrdering::new(spec.keys.iter().map(expr))
        .ok_or_else(|| internal_datafusion_err!("a sort has no key"))
}

fn sort(
    replaced: &ReplacedOperators,
    keys: LexOrdering,
    fetch: Option<usize>,
    input: Plan,
) -> Result<Plan> {
    let sort = SortExec::new(keys.clone(), input).with_preserve_partitioning(true);
    let sort = with_exact_top_k(Arc::new(sort.with_fetch(fetch)))?;
    Ok(match replaced.mixes_partitions() {
        true => Arc::new(SortPreservingMergeExec::new(keys, sort).with_fetch(fetch)),
        false => sort,
    })
}

/// `SELECT groups, first_value(values ORDER BY order_by) FROM input GROUP BY groups`.
fn first_values(
    replaced: &ReplacedOperators,
    groups: &[PhysicalExprRef],
    values: &[PhysicalExprRef],
    order_by: &[PhysicalSortExpr],
    mut input: Plan,
) -> Result<Plan> {
    let schema = input.schema();
    if replaced.mixes_partitions() {
        let partitions = replaced.top().output_partitioning().partition_count();
        let by_group = Partitioning::Hash(groups.to_vec(), partitions);
        input = Arc::new(RepartitionExec::try_new(input, by_group)?);
    }
    let first_value = |value: &PhysicalExprRef| {
        AggregateExprBuilder::new(first_value_udaf(), vec![value.clone()])
            .order_by(order_by.to_vec())
            .schema(schema.clone())
            .alias(value.to_string())
            .build()
            .map(Arc::new)
    };
    let groups = groups
        .iter()
        .map(|group| (group.clone(), group.to_string()));
    Ok(Arc::new(AggregateExec::try_new(
        AggregateMode::SinglePartitioned,
        PhysicalGroupBy::new_single(groups.collect()),
        values.iter().map(first_value).collect::<Result<_>>()?,
        vec![None; values.len()],
        input,
        schema.clone(),
    )?))
}
