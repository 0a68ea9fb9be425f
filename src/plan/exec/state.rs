//! What all partitions and executions of one `GpuSortExec` share.

use std::sync::Arc;

use datafusion::common::Result;

use super::memory::Reservations;
use super::metrics::Metrics;
use crate::engine::SortSpec;
use crate::plan::GpuSortOptions;
use crate::plan::rewrite::{EngineColumns, SortRewrite};

#[derive(Debug)]
pub struct OperatorState {
    pub rewrite: SortRewrite,
    pub engine_columns: Arc<EngineColumns>,
    pub spec: SortSpec,
    pub options: GpuSortOptions,
    pub metrics: Metrics,
    pub reservations: Reservations,
}

impl OperatorState {
    /// Fails if the engine cannot do the work.
    pub fn try_new(rewrite: SortRewrite, options: GpuSortOptions) -> Result<Self> {
        let (engine_columns, spec) = rewrite.for_engine()?;
        Ok(Self {
            rewrite,
            engine_columns,
            spec,
            options,
            metrics: Metrics::new(),
            reservations: Reservations::default(),
        })
    }
}
