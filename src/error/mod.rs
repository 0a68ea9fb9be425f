//! The error of every call in this crate.

mod invalid_sort;

use std::sync::Arc;

use arrow::error::ArrowError;

pub use self::invalid_sort::{InvalidSort, MAX_ITEMS};
use crate::device_id::DeviceId;

/// The result of any call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no GPU to use. The text says what to install or change.
    #[error("{0}")]
    Unavailable(String),
    /// The GPU does not support this sort.
    #[error("{0}")]
    Unsupported(String),
    /// The caller passed an invalid argument.
    #[error("{0}")]
    InvalidArgument(String),
    /// A sort of device buffers refused its arguments.
    #[error(transparent)]
    InvalidSort(#[from] InvalidSort),
    /// A buffer or an event was used with a stream of another device.
    #[error("a value that belongs to {owner} was used on {user}")]
    WrongDevice {
        /// The device that holds the value.
        owner: DeviceId,
        /// The device of the stream.
        user: DeviceId,
    },
    /// A kernel did not compile. The text is the compiler's.
    #[error("a kernel did not compile:\n{0}")]
    Compile(String),
    /// The driver refused a call.
    #[error("{call} failed: {message}")]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// The driver's description of the fault.
        message: String,
    },
    /// Device memory ran out.
    #[error("out of device memory: {0}")]
    DeviceMemory(String),
    /// Host memory ran out.
    #[error("out of host memory: {0}")]
    HostMemory(String),
    /// A spill file could not be written or read.
    #[error("spilling failed: {0}")]
    Spill(#[source] Arc<dyn std::error::Error + Send + Sync>),
    /// Arrow could not build an array.
    #[error(transparent)]
    Arrow(Arc<ArrowError>),
    /// A bug in this crate.
    #[error("internal error in the GPU sort: {0}")]
    Internal(String),
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Arrow(Arc::new(error))
    }
}
