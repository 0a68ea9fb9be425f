//! A launch that has passed the limits, with its own copy of the arguments.

use std::ffi::c_void;
use std::ops::Range;

use crate::arch::SHARED_BYTES;
use crate::error::{Error, Result};
use crate::module::Kernel;

const MAX_THREADS: u32 = 1024;
// The next two are NVIDIA's, which the same kernels must also keep.
const MAX_GRID_HEIGHT: u32 = 65535;
const MAX_ARGUMENT_BYTES: usize = 4096;

#[derive(Clone)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "read by the kernel")] [u8; 64]);

pub struct Launch {
    pub kernel: Kernel,
    pub grid: [u32; 3],
    pub threads: u32,
    pub shared_bytes: usize,
    record: Vec<Line>,
}

impl Launch {
    /// # Safety
    /// `parameters` holds a pointer to each of the kernel's arguments.
    pub unsafe fn new(
        kernel: Kernel,
        grid: [u32; 3],
        threads: u32,
        shared_bytes: usize,
        parameters: *const *const c_void,
    ) -> Result<Self> {
        let descriptor = kernel.descriptor;
        let limits = [
            (
                "threads in a block",
                threads as usize,
                1,
                descriptor.max_threads.min(MAX_THREADS) as usize,
            ),
            (
                "threads along x",
                grid[0] as usize * threads as usize,
                1,
                u32::MAX as usize,
            ),
            (
                "blocks along y",
                grid[1] as usize,
                1,
                MAX_GRID_HEIGHT as usize,
            ),
            (
                "blocks along z",
                grid[2] as usize,
                1,
                MAX_GRID_HEIGHT as usize,
            ),
            ("bytes of shared memory", shared_bytes, 0, SHARED_BYTES),
            (
                "bytes of arguments",
                descriptor.record_bytes,
                0,
                MAX_ARGUMENT_BYTES,
            ),
        ];
        for (what, count, min, max) in limits {
            if !(min..=max).contains(&count) {
                return Err(Error::InvalidConfiguration.because(format_args!(
                    "kernel {} takes {min} to {max} {what}, not {count}",
                    kernel.name
                )));
            }
        }
        let mut record = vec![Line([0; 64]); descriptor.record_bytes.div_ceil(64)];
        // SAFETY: the caller's promise, and the record has the size that the kernel asks for.
        unsafe { (descriptor.pack)(parameters, record.as_mut_ptr().cast()) };
        Ok(Self {
            kernel,
            grid,
            threads,
            shared_bytes,
            record,
        })
    }

    pub fn record_addresses(&self) -> Range<usize> {
        let start = self.record().addr();
        start..start + self.kernel.descriptor.record_bytes
    }

    pub fn record(&self) -> *const c_void {
        self.record.as_ptr().cast()
    }
}
