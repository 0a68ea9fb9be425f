//! The record that some kernels have given known answers on a GPU.

use super::Device;
use super::cache::{CacheEntry, source_hash};
use super::compiler::Compiler;
use crate::{Error, Result};

const REVOKED: &[u8] = b"revoked";

/// It holds for one kernel source, one model of GPU and one compiler.
pub(crate) struct Proof {
    device: Device,
    kernels: &'static str,
    entry: Option<CacheEntry>,
}

impl Proof {
    /// Those that opening a GPU compiles.
    pub fn of_kernels(device: Device) -> Result<Self> {
        Self::new(device, "the kernels")
    }

    pub fn of_comparator(device: Device) -> Result<Self> {
        Self::new(device, "the comparator")
    }

    fn new(device: Device, kernels: &'static str) -> Result<Self> {
        let info = device.info();
        let entry = Compiler::for_target(&info.target)?
            .identity()
            .and_then(|compiler| {
                let subject = (kernels, source_hash(), &info.name, &info.target, compiler);
                CacheEntry::with_extension(
                    blake3::hash(format!("{subject:?}").as_bytes()),
                    "passed",
                )
            });
        Ok(Self {
            device,
            kernels,
            entry,
        })
    }

    /// An error if `check` has revoked it.
    pub fn is_on_record(&self) -> Result<bool> {
        match self.entry.as_ref().and_then(CacheEntry::read) {
            Some(record) if record == REVOKED => Err(Error::Unavailable(format!(
                "{:?} gave a wrong answer in `check`, and is not used until it passes there",
                self.device
            ))),
            record => Ok(record.is_some()),
        }
    }

    #[cfg(feature = "commands")]
    pub fn revoke(&self) {
        self.entry.as_ref().map(|entry| entry.write(REVOKED));
    }

    /// The self-test then runs again.
    #[cfg(feature = "commands")]
    pub fn forget_revocation(&self) {
        if self.is_on_record().is_err() {
            self.entry.as_ref().map(CacheEntry::remove);
        }
    }

    /// Records a pass. A failure is not recorded, so that the next process tries again.
    pub fn settle(self, has_passed: bool) -> Result<()> {
        if !has_passed {
            return Err(Error::Unavailable(format!(
                "{} gave a wrong answer in a self-test on {:?}: please report this, with the output of `datafusion-gpu-cli check`",
                self.kernels, self.device
            )));
        }
        if let Some(entry) = self.entry {
            entry.write(&[]).ok();
        }
        Ok(())
    }
}
