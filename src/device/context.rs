//! The driver's context on one GPU, through which every call on that GPU goes.

use super::driver::Driver;
use super::{DeviceId, exit};
use crate::{Error, Result};

/// A started driver, and which of its GPUs to call.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub id: DeviceId,
    pub driver: &'static dyn Driver,
}

impl Context {
    /// Calls the driver with this GPU selected: the selection belongs to the thread.
    pub fn call<T>(self, call: impl FnOnce(&dyn Driver) -> Result<T>) -> Result<T> {
        let _running = exit::delay()?;
        self.driver.select(self.id.ordinal)?;
        call(self.driver)
    }

    /// As `call`, for destructors: a failure is only logged.
    pub fn clean_up(self, call: impl FnOnce(&dyn Driver) -> Result<()>) {
        if let Err(error) = self.call(call) {
            log::debug!("clean-up on {} failed: {error}", self.id);
        }
    }

    /// Fails unless something that this GPU owns is being used on this GPU.
    pub fn check_owns(self, user: Self) -> Result<()> {
        if self.id == user.id {
            return Ok(());
        }
        Err(Error::WrongDevice {
            owner: self.id,
            user: user.id,
        })
    }
}
