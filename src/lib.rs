//! Runs DataFusion's sorts on the GPU.

#[cfg(test)]
mod compile_checks;
pub mod device;
pub mod engine;
mod error;
mod kernels;
mod keys;
pub mod primitives;

pub use error::{Error, Result};
