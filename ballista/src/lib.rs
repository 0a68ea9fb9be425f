//! Sorts on the GPU in a Ballista executor, under the stock scheduler and client.
//!
//! The binary `datafusion-gpu-executor` is such an executor. To build your own, give
//! `ExecutorProcessConfig::override_execution_engine` a [`GpuEngine`].

mod connections;
mod engine;
mod size;

pub use engine::GpuEngine;
