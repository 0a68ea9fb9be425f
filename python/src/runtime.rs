//! Runs Rust futures for a Python thread, without the GIL.

use std::sync::OnceLock;
use std::time::Duration;

use datafusion::error::Result;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::error::exception;

/// How often a wait looks for Ctrl-C.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long an interrupted call waits for its work to let go of its memory and files.
const CLEAN_UP_TIME: Duration = Duration::from_secs(1);
/// That of a main thread, since planning recurses over a query's expressions.
const STACK_BYTES: usize = 8 << 20;

/// Fails in a child that was forked after the first call.
///
/// Such a child has none of the threads, and has their locks and wait queues as they were left.
pub fn check_process() -> PyResult<()> {
    static OWNER: OnceLock<u32> = OnceLock::new();
    if *OWNER.get_or_init(std::process::id) == std::process::id() {
        return Ok(());
    }
    Err(PyRuntimeError::new_err(
        "datafusion_gpu_sort was used before this process was forked: \
         start child processes with multiprocessing's 'spawn' or 'forkserver' method",
    ))
}

fn runtime() -> PyResult<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    check_process()?;
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = Builder::new_multi_thread()
        .thread_name("datafusion")
        .thread_stack_size(STACK_BYTES)
        .enable_time()
        .build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}

/// Waits for `work`. An exception from a signal handler cancels it.
pub fn wait<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    let runtime = runtime()?;
    let mut task = runtime.spawn(work);
    let abort = task.abort_handle();
    let mut wait_for =
        |time| py.detach(|| runtime.block_on(async { timeout(time, &mut task).await.ok() }));
    loop {
        if let Some(joined) = wait_for(SIGNAL_INTERVAL) {
            let result = joined.map_err(|panic| PyRuntimeError::new_err(panic.to_string()))?;
            return result.map_err(exception);
        }
        if let Err(interrupt) = py.check_signals() {
            abort.abort();
            wait_for(CLEAN_UP_TIME);
            return Err(interrupt);
        }
    }
}
