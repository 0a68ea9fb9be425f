//! Gathers sorted rows into Arrow batches, a piece of a few megabytes at a time.

mod cuts;
mod dictionary;
mod host_gather;
mod nested;
mod output;
mod piece;
mod plan;
mod stream;
mod task;

pub(super) use dictionary::with_keys;
#[cfg(feature = "datafusion")]
pub(crate) use host_gather::HostTable;
pub(super) use host_gather::compact_views;
pub(crate) use host_gather::gather;
pub(super) use output::{Shape, SortedRun};
pub(super) use stream::Download;
