//! A line on `sys.stderr` that follows a long call, in a terminal or a notebook.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use datafusion_gpu_sort::progress::SortProgress;
use pyo3::exceptions::{PyAttributeError, PyValueError};
use pyo3::prelude::*;

static IS_ON: AtomicBool = AtomicBool::new(true);

/// Turns the progress bar on or off, for the whole process. It starts on.
#[pyfunction]
pub fn show_progress(on: bool) {
    IS_ON.store(on, Ordering::Relaxed);
}

/// Erased when it drops. It uses only `\r`, since notebooks know no cursor movements.
pub struct Line<'py> {
    py: Python<'py>,
    start: Instant,
    shown: String,
}

impl<'py> Line<'py> {
    pub fn new(py: Python<'py>) -> Self {
        Self {
            py,
            start: Instant::now(),
            shown: String::new(),
        }
    }

    /// Passes on Python's errors, since Ctrl-C can surface in any Python code that this calls.
    pub fn show(&mut self, progress: Option<SortProgress>) -> PyResult<()> {
        let elapsed = self.start.elapsed();
        if elapsed < SortProgress::DELAY || !self.is_watched()? {
            return Ok(());
        }
        let status = progress.map_or("Working".into(), |progress| progress.to_string());
        let text = format!("{:>3}s {status}", elapsed.as_secs());
        let text = format!("{text:0$}", self.shown.len());
        if text != self.shown {
            self.shown = text;
            self.write(format!("\r{}", self.shown))?;
        }
        Ok(())
    }

    fn is_watched(&self) -> PyResult<bool> {
        let threading = self.py.import("threading")?;
        // The lines of several threads would overwrite each other.
        let thread = threading.call_method0("current_thread")?;
        if !IS_ON.load(Ordering::Relaxed) || !thread.is(threading.call_method0("main_thread")?) {
            return Ok(false);
        }
        let stderr = self.stderr()?;
        let library = stderr.get_type().module()?;
        if library.to_cow()?.starts_with("ipykernel") {
            return Ok(true);
        }
        match stderr.call_method0("isatty") {
            // It is `None` or an object that can only write, or it is closed.
            Err(error) if error.is_instance_of::<PyAttributeError>(self.py) => Ok(false),
            Err(error) if error.is_instance_of::<PyValueError>(self.py) => Ok(false),
            answer => answer?.is_truthy(),
        }
    }

    fn stderr(&self) -> PyResult<Bound<'py, PyAny>> {
        self.py.import("sys")?.getattr("stderr")
    }

    fn write(&self, text: String) -> PyResult<()> {
        let stderr = self.stderr()?;
        stderr.call_method1("write", (text,))?;
        stderr.call_method0("flush").map(drop)
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        if !self.shown.is_empty() {
            // A line that stays is no reason to lose a result.
            let _ = self.write(format!("\r{}\r", " ".repeat(self.shown.len())));
        }
    }
}
