//! Makes every `LIMIT` give the rows of the full sort, whichever side runs it.
//!
//! DataFusion departs from them in three ways:
//!
//! - [`offset`]: it moves a sort below a `LIMIT … OFFSET`, and then keeps too few rows.
//! - [`top_k`]: its TopK filters rows by SQL's comparisons, which are not the sort's order.
//! - [`null_counts`]: its Parquet scan takes a missing count of nulls for zero.

#[cfg(feature = "parquet")]
mod null_counts;
mod offset;
mod sort_key;
mod top_k;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::sorts::sort::SortExec;

pub use offset::OffsetFenceRule;

use super::Plan;

/// `plan`, with each of its TopKs made exact.
pub fn with_exact_top_k(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| {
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
