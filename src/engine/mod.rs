//! Arrow batches in, sorted batches out. It needs no particular runtime and never blocks the caller.
//!
//! `sort` in `pipeline.rs` is the sort of the rows that fit the device. `runs/` feeds it, and merges
//! its results when there are more.
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use arrow::array::RecordBatch;
//! use datafusion_gpu_sort::device::DeviceSelector;
//! use datafusion_gpu_sort::engine::{Gpu, SortKey, SortSpec, Sorter, UnlimitedHost};
//! use futures::TryStreamExt;
//!
//! # async fn sort(batch: RecordBatch) -> datafusion_gpu_sort::Result<()> {
//! let gpu = Gpu::open(&DeviceSelector::Auto).await?;
//! let keys = vec![SortKey { column: 0, options: Default::default() }];
//! let sorter = Sorter::new(&gpu, SortSpec::new(batch.schema(), keys), Arc::new(UnlimitedHost))?;
//! let mut input = sorter.input();
//! input.push(batch).await?;
//! input.finish().await?;
//! let sorted: Vec<RecordBatch> = sorter.finish().await?.try_collect().await?;
//! # Ok(()) }
//! ```

mod compare;
mod context;
mod download;
mod estimate;
mod gpu;
mod host;
mod host_memory;
mod host_rows;
mod layout;
mod limit;
mod metrics;
mod opening;
mod order;
mod pending;
mod pipeline;
mod runs;
mod sizes;
mod sort_key;
mod sorter;
mod spec;
mod text_chooser;
mod upload;
mod window;
mod window_check;
mod window_spec;

pub use gpu::Gpu;
pub use host::{Host, HostResult, SpillFile, SpillWriter, UnlimitedHost};
pub use metrics::{MetricsSnapshot, SortMetrics};
pub use opening::GpuState;
#[cfg(feature = "commands")]
pub(crate) use order::comparator_program;
pub use runs::SortedBatch;
pub use sort_key::SortKey;
pub use sorter::{SortInput, SortedStream, Sorter};
pub use spec::SortSpec;
pub use window_spec::{
    FrameBound, FunctionKind, Ranking, Step, Window, WindowFunction, WindowRows,
};

pub use crate::columns::used_bytes;

#[cfg(test)]
pub(crate) fn variants(target: &crate::device::Target) -> Vec<crate::device::Program> {
    [&gpu::programs()[..], &[order::comparator_program(target)]].concat()
}
