//! An open GPU.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::context::Context;
use super::pool::Pool;
use super::{DeviceInfo, DeviceSelector, Module, Program, discovery};
use crate::Result;

/// An open GPU. It stays open, and is shared by all its users, until the process ends.
#[derive(Clone, Copy)]
pub struct Device(&'static State);

struct State {
    info: DeviceInfo,
    context: Context,
    pool: Pool,
    /// A lock for each program, so that different programs compile at the same time.
    modules: Mutex<HashMap<Program, Arc<Mutex<Option<Module>>>>>,
}

impl Device {
    /// Opens the first GPU that `selector` means. The error says what to install if there is none.
    pub fn open(selector: &DeviceSelector) -> Result<Self> {
        Self::open_gpu(discovery::select(selector)?.swap_remove(0))
    }

    /// Opens every GPU that `selector` means.
    pub fn open_all(selector: &DeviceSelector) -> Result<Vec<Self>> {
        Self::open_each(selector)?.collect()
    }

    /// As `open_all`, with a result for each GPU, so that one failure does not lose the others.
    pub(crate) fn open_each(
        selector: &DeviceSelector,
    ) -> Result<impl Iterator<Item = Result<Self>> + use<>> {
        Ok(discovery::select(selector)?.into_iter().map(Self::open_gpu))
    }

    fn open_gpu(info: DeviceInfo) -> Result<Self> {
        static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        let device = match open.iter().find(|device| device.info().id == info.id) {
            Some(device) => *device,
            None => {
                let context = Context {
                    id: info.id,
                    driver: discovery::start_driver(info.id.vendor)?,
                };
                let state = State {
                    info,
                    context,
                    pool: Pool::new(context),
                    modules: Mutex::default(),
                };
                *open.push_mut(Self(Box::leak(Box::new(state))))
            }
        };
        drop(open);
        // The first call creates the driver's context.
        device.free_memory()?;
        Ok(device)
    }

    /// What the GPU is.
    pub fn info(self) -> &'static DeviceInfo {
        &self.0.info
    }

    /// Compiles `program`, or takes it from memory or the user's cache folder.
    pub fn load(self, program: &Program) -> Result<Module> {
        let mut modules = self.0.modules.lock();
        // A hit, which most launches are, does not copy the program.
        let entry = match modules.get(program) {
            Some(entry) => Arc::clone(entry),
            None => Arc::clone(modules.entry(program.clone()).or_default()),
        };
        drop(modules);
        let mut module = entry.lock();
        match &*module {
            Some(module) => Ok(module.clone()),
            None => Ok(module
                .insert(Module::load(self.context(), &self.info().target, program)?)
                .clone()),
        }
    }

    /// The bytes that new buffers could take now.
    pub fn free_memory(self) -> Result<usize> {
        Ok(self.context().call(|driver| driver.free_memory())? + self.0.pool.cached_bytes())
    }

    /// The bytes that other programs leave to this process: free, or in our buffers.
    pub(crate) fn available_memory(self) -> Result<usize> {
        Ok(self.context().call(|driver| driver.free_memory())? + self.0.pool.held_bytes())
    }

    /// Hands the memory of dropped buffers back to the driver now, and not after a short idle time.
    pub fn release_cached_memory(self) {
        self.0.pool.release_all();
    }

    pub(super) fn pool(self) -> &'static Pool {
        &self.0.pool
    }

    pub(super) fn context(self) -> Context {
        self.0.context
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.info().id, self.info().name)
    }
}
