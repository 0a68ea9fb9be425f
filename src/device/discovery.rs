//! Which GPUs the machine has, and which of them a selector means.

use std::sync::OnceLock;

use super::compiler::Compiler;
use super::cuda::Cuda;
use super::driver::Driver;
use super::hip::Hip;
use super::{DeviceId, DeviceInfo, DeviceSelector, Vendor, exit};
use crate::{Error, Result};

/// Lists every GPU, or says why there is none. It starts the drivers, which takes a moment.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    let listed = Vendor::ALL.map(gpus_of);
    let gpus: Vec<_> = listed.iter().flatten().flatten().cloned().collect();
    if gpus.is_empty() {
        return Err(no_gpu(listed.into_iter().filter_map(Result::err)));
    }
    Ok(gpus)
}

/// The GPUs that `selector` means: at least one, and all usable.
pub(super) fn select(selector: &DeviceSelector) -> Result<Vec<DeviceInfo>> {
    match selector {
        DeviceSelector::Auto => select_auto(),
        DeviceSelector::Listed(ids) if ids.is_empty() => Err(Error::InvalidArgument(
            "the list of devices is empty".into(),
        )),
        DeviceSelector::Listed(ids) => ids.iter().map(select_named).collect(),
    }
}

fn select_named(id: &DeviceId) -> Result<DeviceInfo> {
    let gpus = gpus_of(id.vendor)
        .map_err(|cause| Error::Unavailable(format!("there is no device {id}: {cause}")))?;
    let gpu = gpus.get(usize::from(id.ordinal)).ok_or_else(|| {
        Error::Unavailable(format!(
            "there is no device {id}: the driver sees {} GPU(s)",
            gpus.len()
        ))
    })?;
    gpu.unusable.clone().map_or_else(|| Ok(gpu.clone()), Err)
}

fn select_auto() -> Result<Vec<DeviceInfo>> {
    let mut reasons = Vec::new();
    for vendor in Vendor::ALL {
        let mut gpus = gpus_of(vendor).unwrap_or_else(|reason| {
            reasons.push(reason);
            Vec::new()
        });
        gpus.retain(|gpu| {
            // The MI300A shares the host's memory, but is as large as a discrete GPU.
            let is_small = gpu.integrated && !gpu.target.arch.starts_with("gfx94");
            let integrated = is_small.then(|| {
                Error::Unavailable(format!(
                    "{} is integrated: name it as the device to use it",
                    gpu.id
                ))
            });
            gpu.unusable
                .clone()
                .or(integrated)
                .map(|reason| reasons.push(reason))
                .is_none()
        });
        if !gpus.is_empty() {
            return Ok(gpus);
        }
    }
    Err(no_gpu(reasons))
}

fn gpus_of(vendor: Vendor) -> Result<Vec<DeviceInfo>> {
    let driver = start_driver(vendor)?;
    let _running = exit::delay()?;
    let describe = |ordinal| {
        let mut gpu = driver.describe(ordinal)?;
        gpu.unusable = Compiler::for_target(&gpu.target).err();
        Ok(gpu)
    };
    (0..driver.device_count()?).map(describe).collect()
}

fn no_gpu(reasons: impl IntoIterator<Item = Error>) -> Error {
    let reasons: Vec<_> = reasons
        .into_iter()
        .map(|reason| reason.to_string())
        .collect();
    Error::Unavailable(format!("no usable GPU ({})", reasons.join("; ")))
}

/// Starts the vendor's driver, once in a process.
pub(super) fn start_driver(vendor: Vendor) -> Result<&'static dyn Driver> {
    static DRIVERS: [OnceLock<Result<Box<dyn Driver>>>; 2] = [const { OnceLock::new() }; 2];
    let _running = exit::delay()?;
    let started = DRIVERS[vendor as usize].get_or_init(|| {
        let driver: Box<dyn Driver> = match vendor {
            Vendor::Hip => Box::new(Hip::start()?),
            Vendor::Cuda => Box::new(Cuda::start()?),
        };
        exit::close_before_library_teardown();
        Ok(driver)
    });
    started.as_deref().map_err(Clone::clone)
}

/// The maker of a GPU that the machine seems to have, without starting a driver.
#[cfg(feature = "datafusion")]
pub(crate) fn likely_vendor() -> Option<Vendor> {
    let exists = |path| std::path::Path::new(path).exists();
    if exists("/dev/kfd") || std::env::var_os("ROCM_PATH").is_some() {
        return Some(Vendor::Hip);
    }
    // The second is that of WSL.
    (exists("/dev/nvidiactl") || exists("/dev/dxg")).then_some(Vendor::Cuda)
}
