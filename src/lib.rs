//! Runs DataFusion's sorts on AMD and NVIDIA GPUs.
//!
//! `GpuSortExt::with_gpu_sort` adds them to a DataFusion session. Without the `datafusion` feature,
//! [`engine`] sorts Arrow batches, and [`primitives`] sorts the buffers of a [`device`].

mod columns;
#[cfg(feature = "commands")]
pub mod commands;
#[cfg(test)]
mod compile_checks;
pub mod device;
mod device_id;
pub mod engine;
mod error;
#[cfg(feature = "parquet")]
pub mod files;
mod kernels;
mod keys;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "datafusion")]
mod plan;
#[cfg(feature = "datafusion")]
mod policy;
pub mod primitives;
#[cfg(feature = "datafusion")]
pub mod progress;
#[cfg(feature = "parquet")]
pub mod readers;
#[cfg(feature = "datafusion")]
pub mod table;

/// The version of Arrow that this crate's types are from.
pub use arrow;
/// The version of DataFusion that this crate extends.
#[cfg(feature = "datafusion")]
pub use datafusion;
pub use error::{Error, Result};
#[cfg(feature = "parquet")]
pub use plan::SortedParquetRule;
#[cfg(feature = "datafusion")]
pub use plan::{
    CpuFallbackExec, GpuSortExec, GpuSortExt, GpuSortOptions, GpuSortRule, Mode, SortReport,
};
#[cfg(feature = "datafusion")]
pub use policy::CpuReason;

/// Compiles and runs the README's program.
#[cfg(all(doctest, feature = "datafusion"))]
#[doc = include_str!("../README.md")]
struct Readme;
