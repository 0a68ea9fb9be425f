//! Tells a program where the sorts of a plan ran.

use std::collections::BTreeSet;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;

use super::{CpuFallbackExec, GpuSortExec};
use crate::policy::CpuReason;

/// What `EXPLAIN ANALYZE` would say about the sorts of a plan, added up.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct SortReport {
    /// How many operators have used a GPU.
    pub gpu_sorts: usize,
    /// The GPUs that they used.
    pub devices: BTreeSet<String>,
    /// A reason for each sort that was left or handed to DataFusion.
    pub cpu_reasons: Vec<CpuReason>,
    /// [`Self::cpu_reasons`] as text.
    pub fallback_reasons: Vec<String>,
    /// A reason for each window and ordered aggregate that was left to DataFusion, and for each
    /// sort whose input was already in order. A sort below one of these may still use the GPU.
    pub other_cpu_reasons: Vec<CpuReason>,
    /// The metrics of every [`GpuSortExec`].
    pub metrics: MetricsSet,
}

impl SortReport {
    /// Reports on `plan`, as far as it has been executed.
    pub fn of(plan: &dyn ExecutionPlan) -> Self {
        let mut report = Self::default();
        let mut pending = vec![plan];
        while let Some(node) = pending.pop() {
            if let Some(sort) = node.downcast_ref::<GpuSortExec>() {
                let devices = sort.devices_used();
                report.gpu_sorts += usize::from(!devices.is_empty());
                report.devices.extend(devices);
                report.cpu_reasons.extend(sort.cpu_reasons());
                report.metrics.extend(sort.metrics().into_iter().flatten());
            } else if let Some(fallback) = node.downcast_ref::<CpuFallbackExec>() {
                let reason = fallback.cpu_reason().clone();
                match reason.is_fallback() {
                    true => report.cpu_reasons.push(reason),
                    false => report.other_cpu_reasons.push(reason),
                }
            }
            pending.extend(node.children().into_iter().map(AsRef::as_ref));
        }
        report.fallback_reasons = report.cpu_reasons.iter().map(ToString::to_string).collect();
        report
    }

    /// The total of a metric such as `gpu_rows`. Times are in nanoseconds.
    pub fn total(&self, metric: &str) -> usize {
        let total = self.metrics.sum(|other| other.value().name() == metric);
        total.map_or(0, |total| total.as_usize())
    }
}
