//! The record that some kernels have given known answers on a GPU.

use super::Device;
use super::cache::{CacheEntry, source_hash};
use super::compiler::Compiler;
use crate::{Error, Result};

/// It holds for one kernel source, one model of GPU and one compiler.
pub(crate) struct Proof {
    device: Device,
    kernels: &'static str,
    entry: Option<CacheEntry>,
}

impl Proof {
    /// `kernels` names them in the error.
    pub fn new(device: Device, kernels: &'static str) -> Result<Self> {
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

    pub fn is_on_record(&self) -> bool {
        self.entry.as_ref().and_then(CacheEntry::read).is_some()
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
