//! The AMD driver.

#[cfg(test)]
mod abi_check;
mod api;
pub(super) mod install;

use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::LazyLock;

use self::api::{Api, Properties, Status};
use super::driver::{Driver, Handle, Launch, Transfer};
use super::{DeviceId, DeviceInfo, Target, Vendor, library, search_path};
use crate::{Error, Result};

/// The integrated GPUs that ROCm 6.0 and 6.1 know. Those releases flag none as integrated.
const INTEGRATED_ARCHITECTURES: [&str; 10] = [
    "gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1103", "gfx1150",
    "gfx1151",
];

pub(super) struct Hip(&'static Api);

/// The file of the runtime that this process uses. It does not start the runtime.
pub(super) fn runtime_path() -> Result<PathBuf> {
    library::path_of(Hip::load()?.0.hipInit as *const ())
}

/// Calls HIP and names the function in the error. With `=> value`, the first argument is an output.
macro_rules! call {
    ($hip:expr, $function:ident($($argument:expr),*) => $initial:expr) => {{
        let mut output = $initial;
        call!($hip, $function(&mut output $(, $argument)*)).map(|()| output)
    }};
    ($hip:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: outputs point to locals, and `Driver`'s callers vouch for handles and addresses.
        $hip.check(stringify!($function), unsafe { ($hip.0.$function)($($argument),*) })
    };
}

impl Hip {
    fn load() -> Result<Self> {
        static API: LazyLock<Result<Api>> = LazyLock::new(|| {
            let runtime = install::runtime(&search_path::folders(Vendor::Hip))?;
            let api = Api::resolve(runtime, "")?;
            library::note_in_use(Vendor::Hip, api.hipInit as *const ());
            Ok(api)
        });
        API.as_ref().map(Self).map_err(Clone::clone)
    }

    pub fn start() -> Result<Self> {
        let hip = Self::load()?;
        call!(hip, hipInit(0))?;
        Ok(hip)
    }

    fn check(&self, call: &'static str, status: Status) -> Result<()> {
        match status {
            api::SUCCESS => Ok(()),
            api::OUT_OF_MEMORY => Err(Error::DeviceMemory(format!("{call} was refused"))),
            api::NO_DEVICE => Err(Error::Unavailable(
                "HIP sees no GPU: check that the amdgpu driver is installed and that you may open /dev/kfd".into(),
            )),
            _ => {
                // SAFETY: HIP returns a static C string for any status.
                let text = unsafe { CStr::from_ptr((self.0.hipGetErrorString)(status)) };
                Err(Error::Driver { call, message: format!("{} ({status})", text.to_string_lossy()) })
            }
        }
    }
}

impl Driver for Hip {
    fn device_count(&self) -> Result<u16> {
        call!(self, hipGetDeviceCount() => 0).map(|count| count as u16)
    }

    fn describe(&self, ordinal: u16) -> Result<DeviceInfo> {
        let blank: Properties = bytemuck::Zeroable::zeroed();
        let gpu = call!(self, hipGetDevicePropertiesR0600(ordinal.into()) => blank)?;
        // Code for "gfx942" runs whatever follows in "gfx942:sramecc+:xnack-".
        let full_arch = library::text(&gpu.architecture);
        let arch = full_arch.split(':').next().unwrap_or_default();
        Ok(DeviceInfo {
            id: DeviceId {
                vendor: Vendor::Hip,
                ordinal,
            },
            name: library::text(&gpu.name),
            target: Target {
                vendor: Vendor::Hip,
                arch: arch.into(),
                wave: gpu.warp_size as u32,
                shared_memory: gpu.shared_memory_per_block as u32,
            },
            memory: gpu.total_memory,
            multiprocessors: gpu.multiprocessors as u32,
            integrated: gpu.integrated != 0 || INTEGRATED_ARCHITECTURES.contains(&arch),
            unusable: None,
        })
    }

    fn select(&self, ordinal: u16) -> Result<()> {
        call!(self, hipSetDevice(ordinal.into()))
    }

    fn free_memory(&self) -> Result<usize> {
        call!(self, hipMemGetInfo(&mut 0) => 0)
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        call!(self, hipMalloc(bytes) => null_mut()).map(|address| address as u64)
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        call!(self, hipFree(address as *mut c_void))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<*mut u8> {
        let flags = api::HOST_PORTABLE | api::HOST_COHERENT;
        call!(self, hipHostMalloc(bytes, flags) => null_mut()).map(<*mut c_void>::cast)
    }

    unsafe fn free_pinned(&self, memory: *mut u8) -> Result<()> {
        call!(self, hipHostFree(memory.cast()))
    }

    unsafe fn copy(&self, stream: Handle, transfer: Transfer, bytes: usize) -> Result<()> {
        let (to, from, kind) = match transfer {
            Transfer::Upload { from, to } => (to as _, from.cast(), api::HOST_TO_DEVICE),
            Transfer::Download { from, to } => (to.cast(), from as _, api::DEVICE_TO_HOST),
            Transfer::Within { from, to } => (to as _, from as _, api::DEVICE_TO_DEVICE),
        };
        call!(self, hipMemcpyAsync(to, from, bytes, kind, stream.raw()))
    }

    unsafe fn fill(&self, stream: Handle, address: u64, byte: u8, bytes: usize) -> Result<()> {
        call!(
            self,
            hipMemsetAsync(address as _, byte.into(), bytes, stream.raw())
        )
    }

    fn create_stream(&self) -> Result<Handle> {
        call!(self, hipStreamCreateWithFlags(api::STREAM_NON_BLOCKING) => null_mut())
            .map(Handle::new)
    }

    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()> {
        call!(self, hipStreamDestroy(stream.raw()))
    }

    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<()> {
        call!(self, hipStreamSynchronize(stream.raw()))
    }

    unsafe fn wait_for_event(&self, stream: Handle, event: Handle) -> Result<()> {
        call!(self, hipStreamWaitEvent(stream.raw(), event.raw(), 0))
    }

    fn create_event(&self, timed: bool) -> Result<Handle> {
        let flags =
            api::EVENT_RELEASE_TO_SYSTEM | if timed { 0 } else { api::EVENT_DISABLE_TIMING };
        call!(self, hipEventCreateWithFlags(flags) => null_mut()).map(Handle::new)
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<()> {
        call!(self, hipEventDestroy(event.raw()))
    }

    unsafe fn record_event(&self, event: Handle, stream: Handle) -> Result<()> {
        call!(self, hipEventRecord(event.raw(), stream.raw()))
    }

    unsafe fn synchronize_event(&self, event: Handle) -> Result<()> {
        call!(self, hipEventSynchronize(event.raw()))
    }

    unsafe fn milliseconds_between(&self, start: Handle, end: Handle) -> Result<f32> {
        call!(self, hipEventElapsedTime(start.raw(), end.raw()) => 0.0)
    }

    unsafe fn load_module(&self, binary: &[u8]) -> Result<Handle> {
        call!(self, hipModuleLoadData(binary.as_ptr().cast()) => null_mut()).map(Handle::new)
    }

    unsafe fn find_function(&self, module: Handle, name: &CStr) -> Result<Handle> {
        call!(self, hipModuleGetFunction(module.raw(), name.as_ptr()) => null_mut())
            .map(Handle::new)
    }

    unsafe fn allow_shared_memory(&self, _function: Handle, _bytes: u32) -> Result<()> {
        // An AMD kernel may use all of it without asking.
        Ok(())
    }

    unsafe fn launch(&self, stream: Handle, launch: Launch<'_>) -> Result<()> {
        let Launch {
            function,
            grid: [x, y],
            block,
            shared_bytes,
            arguments,
        } = launch;
        call!(
            self,
            hipModuleLaunchKernel(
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
            )
        )
    }
}
