//! What all partitions and executions of one `GpuSortExec` share.

use std::sync::Arc;

use datafusion::common::Result;

use super::memory::Reservations;
use super::metrics::Metrics;
use crate::engine::SortSpec;
use crate::plan::GpuSortOptions;
use crate::plan::job::{Job, Layout};

#[derive(Debug)]
pub struct Task {
    pub job: Job,
    pub layout: Arc<Layout>,
    pub spec: SortSpec,
    pub options: GpuSortOptions,
    pub metrics: Metrics,
    pub reservations: Reservations,
}

impl Task {
    /// Fails if the engine cannot do the work.
    pub fn try_new(job: Job, options: GpuSortOptions) -> Result<Self> {
        let (layout, spec) = job.for_engine()?;
        Ok(Self {
            job,
            layout,
            spec,
            options,
            metrics: Metrics::new(),
            reservations: Reservations::default(),
        })
    }
}
