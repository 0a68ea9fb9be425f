//! AMD and NVIDIA GPUs behind one interface: buffers, streams, events and kernels that are
//! compiled at run time. Every driver call lives here, and no code above knows the vendor.
//!
//! ```no_run
//! use datafusion_gpu_sort::device::{Device, DeviceSelector};
//!
//! let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
//! let buffer = stream.upload(&[3u32, 1, 2])?;
//! assert_eq!(stream.download(&buffer)?, [3, 1, 2]);
//! # Ok::<(), datafusion_gpu_sort::Error>(())
//! ```

mod abi;
mod assertions;
mod buffer;
mod cache;
pub(crate) mod compiler;
mod context;
mod cuda;
mod discovery;
mod driver;
mod event;
mod exit;
mod gpu;
mod hip;
mod host_memory;
mod info;
#[cfg(test)]
mod install_checks;
mod launch;
mod library;
mod meter;
mod module;
mod nvrtc;
mod pool;
mod program;
mod proof;
mod queue;
mod search_path;
mod selector;
mod staging;
mod stream;

pub(crate) use abi::{Code, kernel_enum, kernel_struct, kernels};
pub(crate) use assertions::{Assertions, KernelType};
pub use buffer::{DeviceBuffer, DevicePtr};
#[cfg(feature = "commands")]
pub(crate) use cache::cache_folder;
#[cfg(feature = "datafusion")]
pub(crate) use cache::kernels_are_cached;
pub(crate) use cache::note_kernels_cached;
#[cfg(feature = "datafusion")]
pub(crate) use cache::note_kernels_missing;
pub use discovery::devices;
pub use event::Event;
pub(crate) use exit::check_process;
pub use exit::guard_exit;
pub use gpu::Device;
pub(crate) use host_memory::{Slab, Slabs, bulk_copy, bulk_fill, touch, with_wide_vectors};
pub use info::{DeviceInfo, Target};
pub(crate) use launch::Blocks;
pub use launch::{Grid, KernelArg};
pub use library::loaded_libraries;
pub use meter::MemoryMeter;
pub use module::{Kernel, Module};
pub use program::Program;
pub(crate) use proof::Proof;
pub use search_path::add_library_folder;
pub use selector::DeviceSelector;
pub(crate) use staging::{SLOT_BYTES, Slot, StagingRing};
pub use stream::Stream;
#[cfg(feature = "datafusion")]
pub(crate) use {cache::is_first_advice, discovery::likely_vendor};

pub use crate::device_id::{DeviceId, Vendor};
