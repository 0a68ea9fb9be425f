//! What all partitions and executions of one `GpuSortExec` share.

use std::sync::Arc;

use datafusion::common::Result;

use super::memory::Reservations;
use super::metrics::Metrics;
use crate::engine::SortSpec;
use crate::plan::GpuSortOptions;
use crate::plan::rewrite::{EngineColumns, EngineWork, Finisher, SortRewrite};
use crate::policy::CpuReason;

#[derive(Debug)]
pub struct OperatorState {
    pub rewrite: SortRewrite,
    pub engine_columns: Arc<EngineColumns>,
    pub spec: SortSpec,
    pub finisher: Option<Finisher>,
    pub options: GpuSortOptions,
    pub metrics: Metrics,
    pub reservations: Reservations,
}

impl OperatorState {
    /// Fails if the engine cannot do the work.
    pub fn try_new(rewrite: SortRewrite, options: GpuSortOptions) -> Result<Self> {
        let EngineWork {
            columns,
            spec,
            finisher,
        } = rewrite.for_engine()?;
        Ok(Self {
            rewrite,
            engine_columns: columns,
            spec,
            finisher,
            options,
            metrics: Metrics::new(),
            reservations: Reservations::default(),
        })
    }

    /// Records that the engine could only sort some rows, unless they go back to the GPU.
    pub fn note_large_partition(&self) {
        if self.rewrite.plan_separately.is_none() {
            self.metrics
                .note_fallback(CpuReason::WindowLargerThanDevice);
        }
    }
}
