//! Gathers on the host: what stays there during a sort on the GPU, and the rows of a sort on the CPU.

mod categories;
mod column;
mod gather;
mod sources;
mod values;

#[cfg(feature = "parquet")]
pub(crate) use categories::merge_in_order;
#[cfg(feature = "datafusion")]
pub(crate) use categories::{Categories, with_column, with_shared_dictionaries};
#[cfg(feature = "datafusion")]
pub(crate) use column::HostColumn;
pub(crate) use gather::copy_of;
pub(super) use sources::Sources;
pub(super) use values::HostValues;
