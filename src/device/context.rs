//! An open card.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::driver::{self, Driver};
use super::pool::Pool;
use super::{DeviceInfo, DeviceSelector, Module, Program, Stream, discovery, exit};
use crate::{Error, Result};

/// An open card. It stays open, and is shared by all its users, until the process ends.
#[derive(Clone, Copy)]
pub struct Device(&'static Context);

struct Context {
    info: DeviceInfo,
    driver: &'static dyn Driver,
    pool: Pool,
    /// A lock for each program, so that different programs compile at the same time.
    modules: Mutex<HashMap<Program, Arc<Mutex<Option<Module>>>>>,
}

impl Device {
    /// Opens the first card that `selector` means. The error says what to install if there is none.
    pub fn open(selector: &DeviceSelector) -> Result<Self> {
        Self::open_card(discovery::select(selector)?.swap_remove(0))
    }

    /// Opens every card that `selector` means.
    pub fn open_all(selector: &DeviceSelector) -> Result<Vec<Self>> {
        Self::open_each(selector)?.collect()
    }

    /// As `open_all`, where one card's failure leaves the others to be used.
    pub(crate) fn open_each(
        selector: &DeviceSelector,
    ) -> Result<impl Iterator<Item = Result<Self>> + use<>> {
        Ok(discovery::select(selector)?
            .into_iter()
            .map(Self::open_card))
    }

    fn open_card(info: DeviceInfo) -> Result<Self> {
        static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        let device = match open.iter().find(|device| device.info().id == info.id) {
            Some(device) => *device,
            None => {
                let driver = driver::start(info.id.vendor)?;
                let context = Context {
                    info,
                    driver,
                    pool: Pool::default(),
                    modules: Mutex::default(),
                };
                *open.push_mut(Self(Box::leak(Box::new(context))))
            }
        };
        drop(open);
        // The first call creates the driver's context.
        device.free_memory()?;
        Ok(device)
    }

    /// What the card is.
    pub fn info(self) -> &'static DeviceInfo {
        &self.0.info
    }

    /// A new stream.
    pub fn stream(self) -> Result<Stream> {
        Stream::new(self)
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
            None => Ok(module.insert(Module::load(self, program)?).clone()),
        }
    }

    /// The bytes that new buffers could take now.
    pub fn free_memory(self) -> Result<usize> {
        Ok(self.call(|driver| driver.free_memory())? + self.0.pool.cached_bytes())
    }

    /// The bytes that other programs leave to this process: free, or in our buffers.
    pub(crate) fn available_memory(self) -> Result<usize> {
        Ok(self.call(|driver| driver.free_memory())? + self.0.pool.held_bytes())
    }

    /// Hands the memory of dropped buffers back to the driver now, and not after a short idle time.
    pub fn release_cached_memory(self) {
        self.0.pool.release_all(self);
    }

    pub(super) fn pool(self) -> &'static Pool {
        &self.0.pool
    }

    /// Calls the driver with this card selected: the selection belongs to the thread.
    pub(super) fn call<T>(self, call: impl FnOnce(&dyn Driver) -> Result<T>) -> Result<T> {
        let _running = exit::hold_off()?;
        self.0.driver.select(self.0.info.id.ordinal)?;
        call(self.0.driver)
    }

    /// As `call`, where nobody is left to hear of a failure.
    pub(super) fn clean_up(self, call: impl FnOnce(&dyn Driver) -> Result<()>) {
        if let Err(error) = self.call(call) {
            log::debug!("clean-up on {} failed: {error}", self.info().id);
        }
    }

    /// Fails unless something that this card owns is being used on this card.
    pub(super) fn check_owns(self, user: Self) -> Result<()> {
        if self == user {
            return Ok(());
        }
        Err(Error::WrongDevice {
            owner: self.info().id,
            user: user.info().id,
        })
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
