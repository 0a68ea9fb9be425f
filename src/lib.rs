//! Runs DataFusion's sorts on AMD and NVIDIA GPUs.
//!
//! `GpuSortExt::with_gpu_sort` adds them to a DataFusion session. Without the `datafusion` feature,
//! [`engine`] sorts Arrow batches, and [`primitives`] sorts the buffers of a [`device`].

#[cfg(test)]
mod compile_checks;
pub mod device;
pub mod engine;
mod error;
mod kernels;
mod keys;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "datafusion")]
mod plan;
pub mod primitives;
#[cfg(feature = "parquet")]
pub mod readers;
#[cfg(feature = "datafusion")]
pub mod table;

pub use error::{Error, Result};
#[cfg(feature = "parquet")]
pub use plan::SortedParquetRule;
#[cfg(feature = "datafusion")]
pub use plan::{
    CpuFallbackExec, GpuSortExec, GpuSortExt, GpuSortOptions, GpuSortRule, Mode, SortReport,
};
