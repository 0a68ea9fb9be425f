//! The part of HIP's C interface that we call. It is the same from ROCm 6.0 on.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::device::library::function_table;

pub(super) type Status = c_uint;
type Pointer = *mut c_void;

pub(super) const SUCCESS: Status = 0;
pub(super) const OUT_OF_MEMORY: Status = 2;
pub(super) const NO_DEVICE: Status = 100;

pub(super) const HOST_TO_DEVICE: c_uint = 1;
pub(super) const DEVICE_TO_HOST: c_uint = 2;
pub(super) const DEVICE_TO_DEVICE: c_uint = 3;

pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const EVENT_DISABLE_TIMING: c_uint = 2;
pub(super) const EVENT_RELEASE_TO_SYSTEM: c_uint = 0x8000_0000;
pub(super) const HOST_PORTABLE: c_uint = 1;
pub(super) const HOST_COHERENT: c_uint = 0x4000_0000;

/// `hipDeviceProp_tR0600`, with the fields that we do not read left as padding.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Properties {
    pub name: [u8; 256],
    _identifiers: [u8; 32],
    pub total_memory: usize,
    pub shared_memory_per_block: usize,
    _registers: c_int,
    pub warp_size: c_int,
    _limits: [u8; 76],
    pub multiprocessors: c_int,
    _timeout: c_int,
    pub integrated: c_int,
    _capabilities: [u8; 760],
    pub architecture: [u8; 256],
    _amd_details: [u8; 56],
}

function_table!(Api {
    hipInit(c_uint) -> Status;
    hipGetErrorString(Status) -> *const c_char;
    hipGetDeviceCount(*mut c_int) -> Status;
    hipGetDevicePropertiesR0600(*mut Properties, c_int) -> Status;
    hipSetDevice(c_int) -> Status;
    hipMemGetInfo(*mut usize, *mut usize) -> Status;
    hipMalloc(*mut Pointer, usize) -> Status;
    hipFree(Pointer) -> Status;
    hipHostMalloc(*mut Pointer, usize, c_uint) -> Status;
    hipHostFree(Pointer) -> Status;
    hipMemcpyAsync(Pointer, *const c_void, usize, c_uint, Pointer) -> Status;
    hipMemsetAsync(Pointer, c_int, usize, Pointer) -> Status;
    hipStreamCreateWithFlags(*mut Pointer, c_uint) -> Status;
    hipStreamDestroy(Pointer) -> Status;
    hipStreamSynchronize(Pointer) -> Status;
    hipStreamWaitEvent(Pointer, Pointer, c_uint) -> Status;
    hipEventCreateWithFlags(*mut Pointer, c_uint) -> Status;
    hipEventDestroy(Pointer) -> Status;
    hipEventRecord(Pointer, Pointer) -> Status;
    hipEventSynchronize(Pointer) -> Status;
    hipEventElapsedTime(*mut f32, Pointer, Pointer) -> Status;
    hipModuleLoadData(*mut Pointer, *const c_void) -> Status;
    hipModuleGetFunction(*mut Pointer, Pointer, *const c_char) -> Status;
    hipModuleLaunchKernel(
        Pointer, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Pointer, *mut Pointer, *mut Pointer
    ) -> Status;
});
