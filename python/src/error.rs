//! DataFusion's errors, as Python's built-in exceptions.

use std::io::ErrorKind;

use datafusion::error::DataFusionError;
use pyo3::PyErr;
use pyo3::exceptions::{
    PyFileExistsError, PyFileNotFoundError, PyMemoryError, PyOSError, PyRuntimeError, PyValueError,
};

pub fn exception(error: impl Into<DataFusionError>) -> PyErr {
    let error = error.into();
    let message = error.strip_backtrace();
    match error.find_root() {
        DataFusionError::Configuration(_) => PyValueError::new_err(message),
        DataFusionError::IoError(error) if error.kind() == ErrorKind::AlreadyExists => {
            PyFileExistsError::new_err(message)
        }
        DataFusionError::IoError(error) if error.kind() == ErrorKind::NotFound => {
            PyFileNotFoundError::new_err(message)
        }
        DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => {
            PyOSError::new_err(message)
        }
        DataFusionError::ResourcesExhausted(_) => PyMemoryError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}
