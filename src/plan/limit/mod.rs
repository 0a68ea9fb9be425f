//! Makes every `LIMIT` give the rows of the full sort, on the GPU or on the CPU.
//!
//! DataFusion's own result can differ from those rows in four ways:
//!
//! - [`offset`]: it moves a sort below a `LIMIT … OFFSET`, and then keeps too few rows.
//! - [`top_k`]: its TopK filters rows by SQL's comparisons, which are not the sort's order.
//! - Its TopK of groups compares floats that way too, and can panic on a NaN.
//! - [`null_counts`]: its Parquet scan takes a missing count of nulls for zero.

#[cfg(feature = "parquet")]
mod null_counts;
mod offset;
mod sort_key;
mod top_k;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::sorts::sort::SortExec;

pub use offset::OffsetFenceRule;

use super::Plan;

/// `plan`, with each of its TopKs made exact.
pub fn with_exact_top_k(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| {
        if let Some(groups) = node.downcast_ref::<AggregateExec>()
            && groups
                .limit_options()
                .is_some_and(|limit| limit.descending().is_some())
            && (node.schema().fields().iter()).any(|field| field.data_type().is_floating())
        {
            return Ok(Transformed::yes(Arc::new(
                groups.with_new_limit_options(None),
            )));
        }
        let sort = node.downcast_ref::<SortExec>();
        let Some(sort) = sort.filter(|sort| sort.fetch().is_some()) else {
            return Ok(Transformed::no(node));
        };
        #[cfg(feature = "parquet")]
        let sort = &null_counts::with_sound_pruning(sort)?;
        top_k::exact(sort).map(Transformed::yes)
    })
    .data()
}
