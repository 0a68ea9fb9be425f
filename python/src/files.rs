//! `sort_files`.

use datafusion_gpu_sort::files::{self, FileSort, parse_size};
use pyo3::prelude::*;

use crate::error::exception;
use crate::runtime::wait_showing;
use crate::sort::Request;

/// The arguments, as `_files.py` has checked them.
#[derive(FromPyObject)]
pub struct FilesRequest {
    source: Vec<String>,
    target: String,
    order: Request,
    cluster: bool,
    partition_by: Option<Vec<String>>,
    replace: bool,
    file_size: Option<String>,
    row_group_rows: Option<usize>,
    compression: Option<String>,
    memory_limit: Option<String>,
    drop_metadata: Vec<String>,
}

/// The result of `sort_files`. `str` gives it as one sentence.
#[pyclass(frozen, module = "datafusion_gpu_sort._native")]
pub struct SortedFiles {
    /// The rows written.
    #[pyo3(get)]
    rows: usize,
    /// The path or URL of each new file.
    #[pyo3(get)]
    files: Vec<String>,
    /// The size of those files.
    #[pyo3(get)]
    bytes: usize,
    /// The time from start to end.
    #[pyo3(get)]
    seconds: f64,
    /// The GPUs that sorted.
    #[pyo3(get)]
    devices: Vec<String>,
    /// The rows that they sorted.
    #[pyo3(get)]
    gpu_rows: usize,
    /// Why the CPU sorted, if it did.
    #[pyo3(get)]
    fallback_reasons: Vec<String>,
    /// The bytes of sorted runs that waited on disk.
    #[pyo3(get)]
    spilled_bytes: usize,
    sentence: String,
}

#[pymethods]
impl SortedFiles {
    fn __repr__(&self) -> &str {
        &self.sentence
    }
}

#[pyfunction]
pub fn sort_files(py: Python<'_>, request: FilesRequest) -> PyResult<SortedFiles> {
    let sorted = run(py, request.into_sort().map_err(exception)?)?;
    Ok(SortedFiles {
        sentence: sorted.to_string(),
        rows: sorted.rows,
        files: sorted.files,
        bytes: sorted.bytes,
        seconds: sorted.time.as_secs_f64(),
        devices: sorted.devices,
        gpu_rows: sorted.gpu_rows,
        fallback_reasons: sorted.fallback_reasons,
        spilled_bytes: sorted.spilled_bytes,
    })
}

pub fn run(py: Python<'_>, sort: FileSort) -> PyResult<files::SortedFiles> {
    let progress = sort.progress();
    wait_showing(
        py,
        || progress.now(),
        sort.release_memory_with(release_memory).run(),
    )
}

impl FilesRequest {
    fn into_sort(self) -> datafusion::error::Result<FileSort> {
        let options = self.order.options()?;
        let keys = self.order.keys.into_iter().map(|key| files::Key {
            name: key.name,
            descending: key.descending,
            nulls_first: key.nulls_first,
        });
        let mut sort = FileSort::new(self.source, self.target, keys)
            .cluster(self.cluster)
            .replace(self.replace)
            .drop_metadata(self.drop_metadata)
            .mode(options.mode)
            .device(options.device);
        if let Some(columns) = self.partition_by {
            sort = sort.partition_by(columns);
        }
        if let Some(size) = self.file_size {
            sort = sort.file_size(parse_size(&size)?);
        }
        if let Some(rows) = self.row_group_rows {
            sort = sort.row_group_rows(rows);
        }
        if let Some(codec) = self.compression {
            sort = sort.compression(codec);
        }
        if let Some(size) = self.memory_limit {
            sort = sort.memory_limit(parse_size(&size)?);
        }
        Ok(sort)
    }
}

fn release_memory() {
    // SAFETY: any thread may call it at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
