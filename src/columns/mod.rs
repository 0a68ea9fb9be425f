//! Arrow columns on the host and on the device.
//!
//! A column is a [tree](tree) of arrays, and each array is uploaded, gathered and downloaded by itself.
//!
//! ```text
//! RecordBatches --upload--> DeviceChunks --index--> DeviceTable --gather--> DeviceBatch --download--> RecordBatches
//! ```
//!
//! What rows only point to stays on the host, and is joined to them again in the download: the values
//! of a dictionary, and the text of views that is shared or long.

mod directory;
mod distinct;
mod download;
mod gather;
mod host;
mod launch;
mod narrow;
mod size;
mod split;
mod table;
mod tree;
mod types;
#[cfg(feature = "datafusion")]
mod unshared;
mod upload;
mod views;

pub(crate) use download::download;
pub(crate) use gather::{Gather, GatherLimits, OutputColumn, gather_program};
pub(crate) use host::copy_of;
#[cfg(feature = "parquet")]
pub(crate) use host::merge_in_order;
#[cfg(feature = "datafusion")]
pub(crate) use host::{Categories, HostColumn, with_column, with_shared_dictionaries};
pub(crate) use launch::{BLOCK, block_each, blocks_for, thread_each};
#[cfg(feature = "datafusion")]
pub(crate) use size::moved_bytes;
pub use size::used_bytes;
pub(crate) use size::{Allocations, array_bytes, own_bytes};
#[cfg(feature = "datafusion")]
pub(crate) use split::in_fitting_batches;
#[cfg(feature = "commands")]
pub(crate) use split::ranges;
pub(crate) use split::{first_rows, slices};
pub(crate) use table::{ComputedColumn, ComputedValues, DeviceTable, TableView};
pub(crate) use tree::{Node, Storage};
#[cfg(feature = "datafusion")]
pub(crate) use types::holds_ordered_dictionary;
#[cfg(feature = "parquet")]
pub(crate) use types::{children, with_children};
pub(crate) use types::{holds_type, rewrite};
#[cfg(feature = "datafusion")]
pub use unshared::unshared;
#[cfg(feature = "datafusion")]
pub(crate) use unshared::unshared_column;
pub(crate) use upload::{Arena, DeviceChunk, FlatColumn, OutgoingPart, TextPlace};
pub(crate) use views::{TextUse, Views, compact_views, distinct_texts};
