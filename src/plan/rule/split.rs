//! Splits a window that has a function which the GPU lacks, so that the others can still go there.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use super::ancestors::Ancestors;
use super::verdict::Verdict;
use super::window;
use crate::plan::rewrite::{all_columns, sorted_window};
use crate::plan::{GpuSortOptions, Plan};

/// The same rows as the window `plan`, from one that the GPU takes below one that it does not.
pub fn split_window(plan: &Plan, options: &GpuSortOptions) -> Option<Plan> {
    let (exprs, input) = (window::expressions(plan)?, plan.children()[0]);
    let is_taken = |window: &Plan| {
        let above = Ancestors::default();
        let rewrite = window::find(window, &above, false).and_then(Result::ok);
        rewrite.is_some_and(|rewrite| Verdict::on(&rewrite, &above, options) == Verdict::Gpu)
    };
    let have_same_partitions = exprs
        .iter()
        .all(|expr| expr.partition_by() == exprs[0].partition_by());
    if exprs.len() < 2 || !have_same_partitions || is_taken(plan) {
        return None;
    }
    let is_partitioned = window::is_partitioned(plan);
    let window_of = |indices: &[usize], input: &Plan| {
        let exprs = indices.iter().map(|&index| exprs[index].clone()).collect();
        sorted_window(exprs, input.clone(), is_partitioned).ok()
    };
    let (taken, left): (Vec<_>, Vec<_>) = (0..exprs.len())
        .partition(|&index| window_of(&[index], input).is_some_and(|alone| is_taken(&alone)));
    if taken.is_empty() || left.is_empty() {
        return None;
    }
    let split = window_of(&left, &window_of(&taken, input)?)?;

    let (width, columns) = (input.schema().fields().len(), all_columns(&split.schema()));
    let mut sources = Vec::from_iter(0..columns.len());
    for (place, index) in taken.iter().chain(&left).enumerate() {
        sources[width + index] = width + place;
    }
    let schema = plan.schema();
    let restored = (sources.into_iter().zip(schema.fields()))
        .map(|(source, field)| ProjectionExpr::new(columns[source].clone(), field.name()));
    let restored = ProjectionExec::try_new(Vec::from_iter(restored), split).ok()?;
    Some(Arc::new(restored))
}
