//! Arrow batches in, sorted batches out. It needs no particular runtime and never blocks the caller.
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

mod categories;
mod compare;
mod context;
mod directory;
mod download;
mod gpu;
mod host;
mod input;
mod launch;
mod layout;
mod metrics;
mod narrow;
mod order;
mod runs;
mod size;
mod sorter;
mod spec;
mod split;
mod upload;

#[cfg(feature = "parquet")]
pub(crate) use categories::merge_in_order;
#[cfg(feature = "datafusion")]
pub(crate) use categories::{Categories, share_dictionaries};
#[cfg(feature = "datafusion")]
pub(crate) use download::{HostTable, gather};
pub use gpu::{Gpu, GpuState};
pub use host::{Host, HostResult, SpillFile, SpillWriter, UnlimitedHost};
pub use input::SortInput;
#[cfg(test)]
pub(crate) use launch::variants;
pub use metrics::{MetricsSnapshot, SortMetrics};
pub use size::used_bytes;
#[cfg(feature = "datafusion")]
pub(crate) use size::{array_bytes, copied_text_bytes};
pub use sorter::{SortedStream, Sorter};
pub use spec::{Ranking, SortKey, SortSpec, Window, WindowFunction};
#[cfg(feature = "datafusion")]
pub(crate) use split::slices;

type BatchStream = futures::stream::BoxStream<'static, crate::Result<arrow::array::RecordBatch>>;
