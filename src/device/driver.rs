//! What the rest of the device layer needs from HIP or CUDA.

use std::ffi::{CStr, c_void};

use super::DeviceInfo;
use crate::Result;

/// A driver's stream, event, module or function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Handle(usize);

impl Handle {
    pub fn new<T>(raw: *mut T) -> Self {
        Self(raw as usize)
    }

    pub fn raw<T>(self) -> *mut T {
        self.0 as *mut T
    }
}

/// The two ends of a copy. Device addresses are integers.
#[derive(Clone, Copy)]
pub(super) enum Transfer {
    Upload { from: *const u8, to: u64 },
    Download { from: u64, to: *mut u8 },
    Within { from: u64, to: u64 },
}

pub(super) struct Launch<'a> {
    pub function: Handle,
    pub grid: [u32; 2],
    pub block: u32,
    pub shared_bytes: u32,
    pub arguments: &'a mut [*mut c_void],
}

/// One method for each driver call. Calls after `select` act on the GPU that the thread selected.
///
/// The `unsafe` methods need live handles of that GPU, and addresses that stay valid until the
/// stream has done the work.
pub(super) trait Driver: Send + Sync {
    fn device_count(&self) -> Result<u16>;
    fn describe(&self, ordinal: u16) -> Result<DeviceInfo>;
    fn select(&self, ordinal: u16) -> Result<()>;
    fn free_memory(&self) -> Result<usize>;

    fn allocate(&self, bytes: usize) -> Result<u64>;
    unsafe fn free(&self, address: u64) -> Result<()>;
    fn allocate_pinned(&self, bytes: usize) -> Result<*mut u8>;
    unsafe fn free_pinned(&self, memory: *mut u8) -> Result<()>;
    unsafe fn copy(&self, stream: Handle, transfer: Transfer, bytes: usize) -> Result<()>;
    unsafe fn fill(&self, stream: Handle, address: u64, byte: u8, bytes: usize) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;
    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()>;
    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<()>;
    unsafe fn wait_for_event(&self, stream: Handle, event: Handle) -> Result<()>;

    fn create_event(&self, timed: bool) -> Result<Handle>;
    unsafe fn destroy_event(&self, event: Handle) -> Result<()>;
    unsafe fn record_event(&self, event: Handle, stream: Handle) -> Result<()>;
    unsafe fn synchronize_event(&self, event: Handle) -> Result<()>;
    unsafe fn milliseconds_between(&self, start: Handle, end: Handle) -> Result<f32>;

    /// `binary` must be what the vendor's compiler produced.
    unsafe fn load_module(&self, binary: &[u8]) -> Result<Handle>;
    unsafe fn find_function(&self, module: Handle, name: &CStr) -> Result<Handle>;
    unsafe fn allow_shared_memory(&self, function: Handle, bytes: u32) -> Result<()>;
    unsafe fn launch(&self, stream: Handle, launch: Launch<'_>) -> Result<()>;
}
