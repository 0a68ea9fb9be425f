//! Runs Rust futures for a Python thread, without the GIL.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use datafusion::error::Result;
use datafusion_gpu_sort::progress::SortProgress;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::error::exception;
use crate::progress::Line;

/// How often a wait looks for Ctrl-C.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long an interrupted call waits for its work to let go of its memory and files.
const CLEAN_UP_TIME: Duration = Duration::from_secs(2);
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
        .enable_all()
        .build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}

/// Waits for `work`. An exception from a signal handler cancels it.
pub fn wait<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    wait_showing(py, || None, work)
}

/// The same, with a progress bar that shows the counts of a sort.
pub fn wait_showing<T: Send + 'static>(
    py: Python<'_>,
    progress: impl Fn() -> Option<SortProgress>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    let (runtime, mut line) = (runtime()?, Line::new(py));
    let mut task = runtime.spawn(work);
    loop {
        let a_while = async { timeout(SIGNAL_INTERVAL, &mut task).await };
        if let Ok(joined) = py.detach(|| runtime.block_on(a_while)) {
            let result = joined.map_err(|panic| PyRuntimeError::new_err(panic.to_string()))?;
            return result.map_err(exception);
        }
        if let Err(interrupt) = py.check_signals().and_then(|()| line.show(progress())) {
            task.abort();
            py.detach(|| wait_until_idle(runtime));
            return Err(interrupt);
        }
    }
}

/// A cancelled write removes its files in a task of its own, which Python's exit would cut short.
fn wait_until_idle(runtime: &Runtime) {
    let start = Instant::now();
    while runtime.metrics().num_alive_tasks() > 0 && start.elapsed() < CLEAN_UP_TIME {
        std::thread::sleep(SIGNAL_INTERVAL);
    }
}
