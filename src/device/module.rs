//! Compiled programs, and launches of their kernels.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::CacheEntry;
use super::compiler::Compiler;
use super::driver::{Handle, Launch};
use super::{Device, Program, Stream};
use crate::{Error, Result};

/// A program that is loaded on a card.
#[derive(Clone)]
pub struct Module {
    device: Device,
    handle: Handle,
    kernels: Arc<Mutex<HashMap<String, Kernel>>>,
}

impl Module {
    pub(super) fn load(device: Device, program: &Program) -> Result<Self> {
        let target = &device.info().target;
        let compiler = Compiler::for_target(target)?;
        let entry = compiler
            .fingerprint(program, target)
            .and_then(CacheEntry::new);
        let binary = match entry.as_ref().and_then(CacheEntry::read) {
            Some(binary) => binary,
            None => {
                let compiled = compiler.compile(program, target, &[])?;
                log::debug!("compiled a kernel for {}\n{}", target.arch, compiled.log);
                if let Some(Err(error)) = entry.map(|entry| entry.write(&compiled.binary)) {
                    log::debug!("the kernel cache was not written: {error}");
                }
                compiled.binary
            }
        };
        // HIP may read the binary when a kernel is first used, and modules are never unloaded.
        let binary = binary.leak();
        // SAFETY: the binary is the compiler's, by its checksum if it came from the cache.
        let handle = device.call(|driver| unsafe { driver.load_module(binary) })?;
        Ok(Self {
            device,
            handle,
            kernels: Arc::default(),
        })
    }

    /// The `extern "C"` kernel of this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let mut kernels = self.kernels.lock();
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel.clone());
        }
        let symbol = CString::new(name)
            .map_err(|_| Error::InvalidArgument(format!("no kernel is named {name:?}")))?;
        // SAFETY: modules are never unloaded.
        let handle = self
            .device
            .call(|driver| unsafe { driver.find_function(self.handle, &symbol) })?;
        let kernel = Kernel {
            device: self.device,
            handle,
            allowed_shared_bytes: Arc::default(),
        };
        kernels.insert(name.to_owned(), kernel.clone());
        Ok(kernel)
    }
}

/// A kernel that [`Stream::launch`] can run.
#[derive(Clone)]
pub struct Kernel {
    device: Device,
    handle: Handle,
    allowed_shared_bytes: Arc<Mutex<u32>>,
}

/// The blocks of a launch: a count, or `(x, y)`.
#[derive(Debug, Clone, Copy)]
pub struct Grid(usize, usize);

impl From<usize> for Grid {
    fn from(blocks: usize) -> Self {
        Self(blocks, 1)
    }
}

impl From<(usize, usize)> for Grid {
    fn from((x, y): (usize, usize)) -> Self {
        Self(x, y)
    }
}

/// The size of a launch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Blocks {
    pub grid: Grid,
    pub threads: u32,
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
}

impl Blocks {
    pub fn new(grid: impl Into<Grid>, threads: u32) -> Self {
        Self {
            grid: grid.into(),
            threads,
            shared_bytes: 0,
        }
    }

    pub fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self {
            shared_bytes,
            ..self
        }
    }
}

/// A value that a kernel takes: a number, a [`DevicePtr`](super::DevicePtr) or a plain struct.
pub trait KernelArg {
    /// The value as the kernel sees it.
    fn bytes(&self) -> &[u8];
}

impl<T: bytemuck::NoUninit> KernelArg for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

impl Stream {
    /// Queues `kernel` with `block` threads and `shared_bytes` of dynamic shared memory a block.
    /// An empty grid does nothing.
    ///
    /// # Safety
    /// The arguments must match the kernel's parameters. It must stay inside buffers that were
    /// claimed for this stream with [`read_on`](super::DeviceBuffer::read_on) or
    /// [`write_on`](super::DeviceBuffer::write_on) and are not dropped before this call returns.
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        grid: impl Into<Grid>,
        block: u32,
        shared_bytes: u32,
        arguments: &[&dyn KernelArg],
    ) -> Result<()> {
        kernel.device.check_owns(self.device())?;
        let Grid(x, y) = grid.into();
        if x == 0 || y == 0 {
            return Ok(());
        }
        // The tighter of the two vendors' limits, in each dimension.
        if x.saturating_mul(block as usize) > u32::MAX as usize || y > usize::from(u16::MAX) {
            return Err(Error::InvalidArgument(format!(
                "a grid of {x} by {y} blocks of {block} threads is too large"
            )));
        }
        let mut arguments: Vec<_> = arguments
            .iter()
            .map(|argument| argument.bytes().as_ptr() as *mut c_void)
            .collect();
        let launch = Launch {
            function: kernel.handle,
            grid: [x as u32, y as u32],
            block,
            shared_bytes,
            arguments: &mut arguments,
        };
        // SAFETY: the handles are live and of this card. The caller vouches for the arguments.
        self.device().call(|driver| unsafe {
            let mut allowed = kernel.allowed_shared_bytes.lock();
            if shared_bytes > *allowed {
                driver.allow_shared_memory(kernel.handle, shared_bytes)?;
                *allowed = shared_bytes;
            }
            drop(allowed);
            driver.launch(self.handle(), launch)
        })
    }
}
