//! Finds the folder of a partition however its writer escaped the value.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// For `p = 'a=b'` DataFusion lists only the folder `p=a=b`, where Hive and we write `p=a%3Db`.
/// For `p IN ('a=b')` it lists them all and compares the values.
#[derive(Debug)]
pub struct EscapedPartitionsRule;

impl OptimizerRule for EscapedPartitionsRule {
    fn name(&self) -> &str {
        "escaped_partitions"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::TableScan(scan) = &plan else {
            return Ok(Transformed::no(plan));
        };
        let table = source_as_provider(&scan.source).ok();
        let table = table
            .as_ref()
            .and_then(|table| table.downcast_ref::<ListingTable>());
        let partitions = table.map_or(&[][..], |table| &table.options().table_partition_cols);
        let is_partition = |expr: &Expr| {
            let name = expr.try_as_col().map(|column| &column.name);
            partitions
                .iter()
                .any(|(partition, _)| Some(partition) == name)
        };
        plan.map_expressions(|filter| {
            filter.transform_up(|term| match term {
                Expr::BinaryExpr(BinaryExpr {
                    left,
                    op: Operator::Eq,
                    right,
                }) if is_partition(&left) && may_be_escaped(&right) => {
                    Ok(Transformed::yes(left.in_list(vec![*right], false)))
                }
                other => Ok(Transformed::no(other)),
            })
        })
    }
}

fn may_be_escaped(value: &Expr) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    (value.as_literal()).is_some_and(|value| !value.to_string().chars().all(is_plain))
}
