//! Chooses between GPU and CPU as far as the plan alone allows. The size of the input is judged
//! later, as the rows arrive.

use datafusion::error::DataFusionError;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::sorts::partial_sort::PartialSortExec;
use datafusion::physical_plan::sorts::partitioned_topk::PartitionedTopKExec;

use super::ancestors::Ancestors;
use super::orderings::has_further_orders;
use crate::engine::{Gpu, GpuState, WindowRows};
use crate::plan::rewrite::{Calls, RewriteKind, SortRewrite, exact_rows};
use crate::plan::{GpuSortOptions, Mode};
use crate::policy::{CpuReason, place_known_rows, place_limit, streaming};

#[derive(PartialEq)]
pub enum Verdict {
    Gpu,
    /// DataFusion does it better, for this reason.
    Cpu(CpuReason),
    /// The GPU cannot do it, for this reason. An error under `require`.
    Unable(CpuReason),
}

impl Verdict {
    pub fn on(rewrite: &SortRewrite, above: &Ancestors, options: &GpuSortOptions) -> Self {
        if let Some(reason) = needs_streaming(rewrite, above) {
            return Self::Cpu(reason);
        }
        if let Err(error) = rewrite.for_engine() {
            return Self::Unable(CpuReason::Unsupported(match error {
                DataFusionError::External(error) => error.to_string(),
                error => error.strip_backtrace(),
            }));
        }
        if options.mode == Mode::Require {
            return Self::Gpu;
        }
        if let Some(reason) = cheaper_on_cpu(rewrite, options) {
            return Self::Cpu(reason);
        }
        match Gpu::state(&options.device) {
            GpuState::Unavailable(error) => Self::Unable(CpuReason::from(&error)),
            _ => Self::Gpu,
        }
    }
}

/// Why the operators must not wait for the end of their input, or lose the order that it has.
fn needs_streaming(rewrite: &SortRewrite, above: &Ancestors) -> Option<CpuReason> {
    let input = rewrite.replaced.input();
    let mut operators = rewrite.replaced.operators().iter();
    if input.boundedness().is_unbounded() || operators.any(|node| node.is::<PartialSortExec>()) {
        return Some(CpuReason::UnboundedInput);
    }
    if rewrite.kind == RewriteKind::Merge {
        return if rewrite.fetch.is_some() || above.stops_early {
            Some(CpuReason::LimitStopsMerge)
        } else {
            has_further_orders(rewrite.replaced.top()).then_some(CpuReason::MergeKeepsOtherOrders)
        };
    }
    if rewrite.kind == RewriteKind::Streamed && above.stops_early {
        return Some(CpuReason::LimitOverSortedPrefix);
    }
    rewrite.fetch?;
    let properties = input.equivalence_properties();
    let (prefix, _) = properties
        .extract_common_sort_prefix(rewrite.ordering.clone())
        .ok()?;
    (!prefix.is_empty()).then_some(CpuReason::LimitOverSortedPrefix)
}

fn cheaper_on_cpu(rewrite: &SortRewrite, options: &GpuSortOptions) -> Option<CpuReason> {
    if let Some(reason) = place_limit(rewrite.fetch, options.min_rows, &options.device) {
        return Some(reason);
    }
    if rewrite.replaced.top().is::<PartitionedTopKExec>() {
        return Some(CpuReason::WindowTopN);
    }
    let is_one_pass = |calls: &Calls| match rewrite.kind {
        RewriteKind::Streamed => calls.only_total_partitions(),
        RewriteKind::FirstOfGroups => calls.rows == WindowRows::Groups(0),
        _ => false,
    };
    if rewrite.calls.as_ref().is_some_and(is_one_pass) {
        return Some(CpuReason::NothingToSort);
    }
    let input = rewrite.replaced.input();
    if let Some(reason) = place_known_rows(rewrite.work(), options.min_rows, || {
        exact_rows(input.as_ref())
    }) {
        return Some(reason);
    }
    // If the input emits only at its end, as a sort does, DataFusion holds all the rows too.
    let held = rewrite.kind != RewriteKind::FirstOfGroups
        && input.pipeline_behavior() == EmissionType::Final;
    (rewrite.kind != RewriteKind::Sort && !held)
        .then(|| streaming::for_streamed_input(rewrite.replaced.estimated_input_bytes()))?
}
