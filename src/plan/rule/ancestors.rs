//! What the operators above a node need from it.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Literal};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::InterleaveExec;
use datafusion::physical_plan::{Distribution, ExecutionPlanProperties};

use super::orderings::has_further_orders;
use crate::plan::Plan;
use crate::plan::rewrite::{ReplacedOperators, column_index, is_exchange};

#[derive(Clone, Default)]
pub struct Ancestors {
    /// An ancestor relies on which partition a row is in. No later rule would add a repartition.
    pub needs_partitioning: bool,
    /// A LIMIT may stop reading before the end.
    pub stops_early: bool,
    /// A join that cannot spill may want memory while this node runs, and is not below it.
    pub is_beside_join: bool,
    /// Pairs of a column and a bound, for filters such as `column <= 3`.
    pub upper_bounds: Vec<(usize, u64)>,
}

impl Ancestors {
    /// What is above a child of `node`, given that `self` is above `node`.
    pub fn for_child(&self, node: &Plan, child: usize) -> Self {
        let needs_partitioning = match node
            .input_distribution_requirements()
            .child_distribution(child)
        {
            Some(Distribution::UnspecifiedDistribution | Distribution::SinglePartition) => {
                node.is::<InterleaveExec>()
                    || has_further_orders(node)
                    || (self.needs_partitioning && !is_exchange(node))
            }
            _ => true,
        };
        let reads_everything = node.is::<SortExec>() || node.is::<AggregateExec>();
        let mut siblings = node.children();
        siblings.remove(child);
        Self {
            is_beside_join: self.is_beside_join || siblings.into_iter().any(holds_join),
            needs_partitioning,
            stops_early: (self.stops_early || node.fetch().is_some()) && !reads_everything,
            upper_bounds: self.upper_bounds_below(node),
        }
    }

    /// Whether the rows of `node` may come out in any of its partitions.
    pub fn may_mix(&self, node: &Plan) -> bool {
        !self.needs_partitioning || node.output_partitioning().partition_count() == 1
    }

    /// What is above the input of `operators`, given that `self` is above them.
    pub fn for_input_of(&self, operators: &ReplacedOperators) -> Self {
        let downwards = operators.operators().iter().rev();
        downwards.fold(self.clone(), |above, node| above.for_child(node, 0))
    }

    fn upper_bounds_below(&self, node: &Plan) -> Vec<(usize, u64)> {
        if let Some(filter) = node.downcast_ref::<FilterExec>() {
            let terms = split_conjunction(filter.predicate());
            terms.into_iter().filter_map(upper_bound).collect()
        } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            let source = |column: usize| column_index(&projection.expr()[column].expr);
            let bounds = self.upper_bounds.iter();
            bounds
                .filter_map(|&(column, bound)| Some((source(column)?, bound)))
                .collect()
        } else if is_exchange(node) && node.fetch().is_none() {
            self.upper_bounds.clone()
        } else {
            vec![]
        }
    }
}

fn holds_join(plan: &Plan) -> bool {
    plan.is::<HashJoinExec>()
        || plan.is::<CrossJoinExec>()
        || plan.children().into_iter().any(holds_join)
}

/// Reads `column <= 3` and its like.
fn upper_bound(term: &PhysicalExprRef) -> Option<(usize, u64)> {
    let term = term.downcast_ref::<BinaryExpr>()?;
    let (column, operator, bound) = match column_index(term.left()) {
        Some(column) => (column, *term.op(), term.right()),
        None => (column_index(term.right())?, term.op().swap()?, term.left()),
    };
    let &ScalarValue::UInt64(Some(bound)) = bound.downcast_ref::<Literal>()?.value() else {
        return None;
    };
    match operator {
        Operator::LtEq | Operator::Eq => Some((column, bound)),
        Operator::Lt => Some((column, bound.checked_sub(1)?)),
        _ => None,
    }
}
