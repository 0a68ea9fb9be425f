//! Compiled programs and their kernels.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::CacheEntry;
use super::compiler::Compiler;
use super::context::Context;
use super::driver::Handle;
use super::{Program, Target};
use crate::{Error, Result};

/// A program that is loaded on a GPU.
#[derive(Clone)]
pub struct Module {
    context: Context,
    handle: Handle,
    kernels: Arc<Mutex<HashMap<String, Kernel>>>,
}

impl Module {
    pub(super) fn load(context: Context, target: &Target, program: &Program) -> Result<Self> {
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
        let handle = context.call(|driver| unsafe { driver.load_module(binary) })?;
        Ok(Self {
            context,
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
            .context
            .call(|driver| unsafe { driver.find_function(self.handle, &symbol) })?;
        let kernel = Kernel {
            context: self.context,
            handle,
            allowed_shared_bytes: Arc::default(),
        };
        kernels.insert(name.to_owned(), kernel.clone());
        Ok(kernel)
    }
}

/// A kernel that [`Stream::launch`](super::Stream::launch) can run.
#[derive(Clone)]
pub struct Kernel {
    pub(super) context: Context,
    pub(super) handle: Handle,
    /// The most dynamic shared memory that the driver has been asked to allow it.
    pub(super) allowed_shared_bytes: Arc<Mutex<u32>>,
}
