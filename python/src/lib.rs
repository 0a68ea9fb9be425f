//! The native half of the Python package. `_native.pyi` has its types.

mod command;
mod error;
mod export;
mod files;
mod preview;
mod progress;
mod repair;
mod result;
mod runtime;
mod session;
mod sort;
mod stream;
mod table;
mod unshare;

use std::path::PathBuf;

use datafusion_gpu_sort::{commands, device};
use pyo3::prelude::*;

/// The system's allocator faults in each page of a batch by itself, which slows scans and writers.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Also looks for the vendors' libraries in `folder`.
#[pyfunction]
fn add_library_folder(folder: PathBuf) {
    device::add_library_folder(folder);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    device::guard_exit();
    commands::start_log();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<files::SortedFiles>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<table::Table>()?;
    module.add_function(wrap_pyfunction!(add_library_folder, module)?)?;
    module.add_function(wrap_pyfunction!(command::run_command, module)?)?;
    module.add_function(wrap_pyfunction!(files::sort_files, module)?)?;
    module.add_function(wrap_pyfunction!(progress::show_progress, module)?)?;
    module.add_function(wrap_pyfunction!(sort::sort, module)?)?;
    module.add_function(wrap_pyfunction!(sort::sort_indices, module)?)
}
