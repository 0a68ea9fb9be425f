//! Writes rows to Parquet on every core. It has no plan nodes.
//!
//! [`stored`] picks types that every reader takes, and [`format`] holds them for one [`write`]. Then:
//!
//! 1. [`partitions`] splits each batch by the directory that its rows belong in.
//! 2. [`router`] buffers the rows of each [`row_group`], and ends a file at its [`file_size`].
//! 3. [`encoder`] encodes the columns of many row groups at once, each as a [`chunk`]. Idle threads
//!    give the next row group a [`head_start`].
//! 4. [`file`] appends the chunks in order, and hands their [`pages`] to an [`upload`].
//! 5. [`destination`] publishes the files, or removes them after a failure.
//!
//! [`budget`] bounds the bytes at each step. The readers share [`footer`] and [`notes`].

pub mod budget;
pub mod cancel;
mod categories;
mod chunk;
pub mod destination;
mod dictionary;
mod encoder;
pub mod fields;
mod file;
mod file_size;
pub mod file_tasks;
pub mod footer;
pub mod format;
mod head_start;
mod int96;
mod keys;
mod nan;
pub mod notes;
mod pages;
pub mod pandas;
pub mod partitions;
mod router;
mod row_group;
pub mod staging;
mod statistics;
pub mod stored;
pub mod upload;
pub mod write;

use datafusion::common::{Result, exec_datafusion_err};
use tokio::task::JoinError;

/// The result of a task. If it panicked, so does the caller.
pub fn joined<T>(task: Result<Result<T>, JoinError>) -> Result<T> {
    task.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(error) => exec_datafusion_err!("a task was lost: {error}"),
    })?
}
