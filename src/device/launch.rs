//! Kernel launches.

use std::ffi::c_void;

use super::driver::Launch;
use super::{Kernel, Stream};
use crate::{Error, Result};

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
        kernel.context.check_owns(self.context())?;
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
        // SAFETY: the handles are live and of this GPU. The caller vouches for the arguments.
        self.context().call(|driver| unsafe {
            let mut allowed = kernel.allowed_shared_bytes.lock();
            if shared_bytes > *allowed {
                driver.allow_shared_memory(kernel.handle, shared_bytes)?;
                *allowed = shared_bytes;
            }
            drop(allowed);
            driver.launch(self.queue().handle(), launch)
        })
    }
}
