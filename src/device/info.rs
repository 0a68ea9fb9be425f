//! What a driver reports about a GPU.

use super::{DeviceId, Vendor};
use crate::Error;

/// What a kernel is compiled for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// Whose compiler builds it.
    pub vendor: Vendor,
    /// The compiler's name for the architecture, such as `gfx942` or `sm_90`.
    pub arch: String,
    /// Lanes in a warp: 32 or 64.
    pub wave: u32,
    /// The most shared memory that a block can ask for, in bytes.
    pub shared_memory: u32,
}

/// A GPU, as its driver describes it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name by which a [`DeviceSelector`](super::DeviceSelector) picks it.
    pub id: DeviceId,
    /// The product's name.
    pub name: String,
    /// What its kernels are compiled for.
    pub target: Target,
    /// Its memory, in bytes.
    pub memory: usize,
    /// Its multiprocessors (compute units).
    pub multiprocessors: u32,
    /// Whether it shares the host's memory.
    pub integrated: bool,
    /// Why kernels cannot be compiled for it, if so.
    pub unusable: Option<Error>,
}
