//! Writes sorted rows to Parquet on every core.
//!
//! [`rule`] puts a [`sink::SortedParquetSink`] in place of DataFusion's sink. From there:
//!
//! 1. [`partitions`] splits each batch by the directory that its rows belong in.
//! 2. [`router`] gathers them into row groups, and decides where a file ends.
//! 3. [`encoder`] encodes the columns of many row groups at once, with no hopeless [`dictionary`]
//!    and quicker [`statistics`] for strings.
//! 4. [`file`] appends the row groups in order, and uploads their [`pages`] without a copy.
//! 5. [`output`] publishes the files, or removes them after a failure.
//!
//! [`budget`] bounds the bytes at each step.

mod budget;
mod dictionary;
mod encoder;
mod file;
mod format;
mod output;
mod pages;
mod partitions;
mod router;
mod rule;
mod sink;
mod statistics;
mod stock;

pub use rule::SortedParquetRule;

use datafusion::common::{Result, exec_datafusion_err};
use tokio::task::JoinError;

/// The result of a task. If it panicked, so does the caller.
fn joined<T>(task: Result<Result<T>, JoinError>) -> Result<T> {
    task.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(error) => exec_datafusion_err!("the Parquet writer lost a task: {error}"),
    })?
}
