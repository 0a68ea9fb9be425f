//! Runs DataFusion's sorts on the GPU.

pub mod device;
mod error;
mod kernels;

pub use error::{Error, Result};
