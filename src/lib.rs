//! Runs DataFusion's sorts on the GPU.

#[cfg(test)]
mod compile_checks;
pub mod device;
mod error;
mod kernels;
pub mod primitives;

pub use error::{Error, Result};
