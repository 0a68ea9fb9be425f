//! Decides what the plan alone can tell about a job. Its size is judged as the rows arrive.

use datafusion::error::DataFusionError;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::sorts::partial_sort::PartialSortExec;
use datafusion::physical_plan::sorts::partitioned_topk::PartitionedTopKExec;

use super::above::Above;
use super::orderings::has_further_orders;
use crate::engine::{Gpu, GpuState};
use crate::plan::job::{Job, Kind};
use crate::plan::{GpuSortOptions, Mode};
use crate::policy::{CpuReason, streaming};

#[derive(PartialEq)]
pub enum Verdict {
    Gpu,
    /// DataFusion does it better, for this reason.
    Cpu(CpuReason),
    /// The GPU cannot do it, for this reason. An error under `require`.
    Unable(CpuReason),
}

impl Verdict {
    pub fn on(job: &Job, above: &Above, options: &GpuSortOptions) -> Self {
        if let Some(reason) = needs_streaming(job, above) {
            return Self::Cpu(reason);
        }
        if let Err(error) = job.for_engine() {
            return Self::Unable(CpuReason::Unsupported(match error {
                DataFusionError::External(error) => error.to_string(),
                error => error.strip_backtrace(),
            }));
        }
        if options.mode == Mode::Require {
            return Self::Gpu;
        }
        if let Some(reason) = cheaper_on_cpu(job) {
            return Self::Cpu(reason);
        }
        match Gpu::state(&options.device) {
            GpuState::Unavailable(error) => Self::Unable(CpuReason::from(&error)),
            _ => Self::Gpu,
        }
    }
}

/// Why the job must not wait for the end of its input, or lose the order that the input has.
fn needs_streaming(job: &Job, above: &Above) -> Option<CpuReason> {
    let input = job.stock.input();
    let mut operators = job.stock.operators().iter();
    if input.boundedness().is_unbounded() || operators.any(|node| node.is::<PartialSortExec>()) {
        return Some(CpuReason::UnboundedInput);
    }
    if job.kind == Kind::Merge {
        return if job.fetch.is_some() || above.stops_early {
            Some(CpuReason::LimitStopsMerge)
        } else {
            has_further_orders(job.stock.top()).then_some(CpuReason::MergeKeepsOtherOrders)
        };
    }
    job.fetch?;
    let properties = input.equivalence_properties();
    let (prefix, _) = properties
        .extract_common_sort_prefix(job.ordering.clone())
        .ok()?;
    (!prefix.is_empty()).then_some(CpuReason::LimitOverSortedPrefix)
}

fn cheaper_on_cpu(job: &Job) -> Option<CpuReason> {
    if let Some(reason) = streaming::for_limit(job.fetch) {
        return Some(reason);
    }
    if job.stock.top().is::<PartitionedTopKExec>() {
        return Some(CpuReason::WindowTopN);
    }
    let input = job.stock.input();
    // Below an operator that ends before it emits, the rows are all held anyway.
    let held = job.kind == Kind::Merge && input.pipeline_behavior() == EmissionType::Final;
    (job.kind != Kind::Sort && !held)
        .then(|| streaming::for_streamed_input(job.stock.estimated_input_bytes()))?
}
