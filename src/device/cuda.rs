//! The NVIDIA driver.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::driver::{Driver, Handle, Launch, Transfer};
use super::{DeviceId, DeviceInfo, Target, Vendor, library};
use crate::{Error, Result};

pub(super) struct Cuda {
    /// Each GPU's primary context, which other CUDA code in the process shares.
    contexts: Vec<OnceLock<Handle>>,
}

/// Calls CUDA and names the function in the error. With `=> value`, the first argument is an output.
macro_rules! call {
    ($function:ident($($argument:expr),*) => $initial:expr) => {{
        let mut output = $initial;
        call!($function(&mut output $(, $argument)*)).map(|()| output)
    }};
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: outputs point to locals, and `Driver`'s callers vouch for handles and addresses.
        check(stringify!($function), unsafe { sys::$function($($argument),*) })
    };
}

fn check(call: &'static str, status: CUresult) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            Err(Error::DeviceMemory(format!("{call} was refused")))
        }
        CUresult::CUDA_ERROR_NO_DEVICE => Err(Error::Unavailable(
            "CUDA sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES".into(),
        )),
        _ => {
            let mut text = null();
            // SAFETY: CUDA stores a static C string, or null for a status that it does not know.
            let text = unsafe {
                sys::cuGetErrorString(status, &mut text);
                if text.is_null() {
                    c"unknown error"
                } else {
                    CStr::from_ptr(text)
                }
            };
            Err(Error::Driver {
                call,
                message: format!("{} ({})", text.to_string_lossy(), status as u32),
            })
        }
    }
}

/// The newest major version of CUDA whose code the driver runs, if there is a driver.
pub(super) fn driver_major_version() -> Option<u32> {
    // SAFETY: the driver's library runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return None;
    }
    // SAFETY: the library is present, and the function is only looked up.
    if let Ok(function) = unsafe { sys::culib().get::<*const ()>(b"cuInit") } {
        library::note_in_use(Vendor::Cuda, *function);
    }
    call!(cuDriverGetVersion() => 0)
        .ok()
        .map(|version| version as u32 / 1000)
}

impl Cuda {
    pub fn start() -> Result<Self> {
        // cudarc panics on a missing library or function. A CUDA 12 driver has all that we call.
        let fault = match driver_major_version() {
            None => "libcuda.so was not found",
            Some(..12) => "the NVIDIA driver is older than CUDA 12",
            Some(_) => {
                call!(cuInit(0))?;
                let count = call!(cuDeviceGetCount() => 0)?;
                return Ok(Self {
                    contexts: (0..count).map(|_| OnceLock::new()).collect(),
                });
            }
        };
        Err(Error::Unavailable(format!(
            "{fault}: install NVIDIA driver 525 or later"
        )))
    }
}

impl Driver for Cuda {
    fn device_count(&self) -> Result<u16> {
        Ok(self.contexts.len() as u16)
    }

    fn describe(&self, ordinal: u16) -> Result<DeviceInfo> {
        let gpu = call!(cuDeviceGet(ordinal.into()) => 0)?;
        let read =
            |attribute| call!(cuDeviceGetAttribute(attribute, gpu) => 0).map(|value| value as u32);
        let mut name = [0u8; 256];
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, gpu))?;
        let major = read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(DeviceInfo {
            id: DeviceId {
                vendor: Vendor::Cuda,
                ordinal,
            },
            name: library::text(&name),
            target: Target {
                vendor: Vendor::Cuda,
                arch: format!("sm_{major}{minor}"),
                wave: read(Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
                shared_memory: read(
                    Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                )?,
            },
            memory: call!(cuDeviceTotalMem_v2(gpu) => 0)?,
            multiprocessors: read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            integrated: read(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
            unusable: None,
        })
    }

    fn select(&self, ordinal: u16) -> Result<()> {
        let known = &self.contexts[usize::from(ordinal)];
        let context = match known.get() {
            Some(context) => context,
            None => {
                let gpu = call!(cuDeviceGet(ordinal.into()) => 0)?;
                let context = call!(cuDevicePrimaryCtxRetain(gpu) => null_mut())?;
                known.get_or_init(|| Handle::new(context))
            }
        };
        call!(cuCtxSetCurrent(context.raw()))
    }

    fn free_memory(&self) -> Result<usize> {
        call!(cuMemGetInfo_v2(&mut 0) => 0)
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        call!(cuMemAlloc_v2(bytes) => 0)
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        call!(cuMemFree_v2(address))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<*mut u8> {
        call!(cuMemHostAlloc(bytes, sys::CU_MEMHOSTALLOC_PORTABLE) => null_mut())
            .map(<*mut c_void>::cast)
    }

    unsafe fn free_pinned(&self, memory: *mut u8) -> Result<()> {
        call!(cuMemFreeHost(memory.cast()))
    }

    unsafe fn copy(&self, stream: Handle, transfer: Transfer, bytes: usize) -> Result<()> {
        let stream = stream.raw();
        match transfer {
            Transfer::Upload { from, to } => {
                call!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, stream))
            }
            Transfer::Download { from, to } => {
                call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, stream))
            }
            Transfer::Within { from, to } => call!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream)),
        }
    }

    unsafe fn fill(&self, stream: Handle, address: u64, byte: u8, bytes: usize) -> Result<()> {
        call!(cuMemsetD8Async(address, byte, bytes, stream.raw()))
    }

    fn create_stream(&self) -> Result<Handle> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        call!(cuStreamCreate(flags) => null_mut()).map(Handle::new)
    }

    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()> {
        call!(cuStreamDestroy_v2(stream.raw()))
    }

    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<()> {
        call!(cuStreamSynchronize(stream.raw()))
    }

    unsafe fn wait_for_event(&self, stream: Handle, event: Handle) -> Result<()> {
        call!(cuStreamWaitEvent(stream.raw(), event.raw(), 0))
    }

    fn create_event(&self, timed: bool) -> Result<Handle> {
        let flags = if timed {
            0
        } else {
            sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32
        };
        call!(cuEventCreate(flags) => null_mut()).map(Handle::new)
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<()> {
        call!(cuEventDestroy_v2(event.raw()))
    }

    unsafe fn record_event(&self, event: Handle, stream: Handle) -> Result<()> {
        call!(cuEventRecord(event.raw(), stream.raw()))
    }

    unsafe fn synchronize_event(&self, event: Handle) -> Result<()> {
        call!(cuEventSynchronize(event.raw()))
    }

    unsafe fn milliseconds_between(&self, start: Handle, end: Handle) -> Result<f32> {
        call!(cuEventElapsedTime(start.raw(), end.raw()) => 0.0)
    }

    unsafe fn load_module(&self, binary: &[u8]) -> Result<Handle> {
        call!(cuModuleLoadData(binary.as_ptr().cast()) => null_mut()).map(Handle::new)
    }

    unsafe fn find_function(&self, module: Handle, name: &CStr) -> Result<Handle> {
        call!(cuModuleGetFunction(module.raw(), name.as_ptr()) => null_mut()).map(Handle::new)
    }

    unsafe fn allow_shared_memory(&self, function: Handle, bytes: u32) -> Result<()> {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        call!(cuFuncSetAttribute(function.raw(), limit, bytes as i32))
    }

    unsafe fn launch(&self, stream: Handle, launch: Launch<'_>) -> Result<()> {
        let Launch {
            function,
            grid: [x, y],
            block,
            shared_bytes,
            arguments,
        } = launch;
        call!(cuLaunchKernel(
            function.raw(),
            x,
            y,
            1,
            block,
            1,
            1,
            shared_bytes,
            stream.raw(),
            arguments.as_mut_ptr(),
            null_mut()
        ))
    }
}
