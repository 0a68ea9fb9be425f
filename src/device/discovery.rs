//! Which cards the machine has, and which of them a selector means.

use std::sync::OnceLock;

use super::compiler::Compiler;
use super::cuda::Cuda;
use super::driver::Driver;
use super::hip::Hip;
use super::{DeviceId, DeviceInfo, DeviceSelector, Vendor, exit};
use crate::{Error, Result};

/// Lists every card, or says why there is none. It starts the drivers, which takes a moment.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    let listed = Vendor::ALL.map(cards_of);
    let cards: Vec<_> = listed.iter().flatten().flatten().cloned().collect();
    if cards.is_empty() {
        return Err(no_card(listed.into_iter().filter_map(Result::err)));
    }
    Ok(cards)
}

/// The cards that `selector` means: at least one, and all usable.
pub(super) fn select(selector: &DeviceSelector) -> Result<Vec<DeviceInfo>> {
    match selector {
        DeviceSelector::Auto => select_discrete(),
        DeviceSelector::Listed(ids) if ids.is_empty() => Err(Error::InvalidArgument(
            "the list of devices is empty".into(),
        )),
        DeviceSelector::Listed(ids) => ids.iter().map(select_named).collect(),
    }
}

fn select_named(id: &DeviceId) -> Result<DeviceInfo> {
    let cards = cards_of(id.vendor)
        .map_err(|cause| Error::Unavailable(format!("there is no device {id}: {cause}")))?;
    let card = cards.get(usize::from(id.ordinal)).ok_or_else(|| {
        Error::Unavailable(format!(
            "there is no device {id}: the driver sees {} card(s)",
            cards.len()
        ))
    })?;
    card.unusable.clone().map_or_else(|| Ok(card.clone()), Err)
}

fn select_discrete() -> Result<Vec<DeviceInfo>> {
    let mut reasons = Vec::new();
    for vendor in Vendor::ALL {
        let mut cards = cards_of(vendor).unwrap_or_else(|reason| {
            reasons.push(reason);
            Vec::new()
        });
        cards.retain(|card| {
            let integrated = card.integrated.then(|| {
                Error::Unavailable(format!(
                    "{} is integrated: name it as the device to use it",
                    card.id
                ))
            });
            card.unusable
                .clone()
                .or(integrated)
                .map(|reason| reasons.push(reason))
                .is_none()
        });
        if !cards.is_empty() {
            return Ok(cards);
        }
    }
    Err(no_card(reasons))
}

fn cards_of(vendor: Vendor) -> Result<Vec<DeviceInfo>> {
    let driver = start_driver(vendor)?;
    let _running = exit::hold_off()?;
    let describe = |ordinal| {
        let mut card = driver.describe(ordinal)?;
        card.unusable = Compiler::for_target(&card.target).err();
        Ok(card)
    };
    (0..driver.device_count()?).map(describe).collect()
}

fn no_card(reasons: impl IntoIterator<Item = Error>) -> Error {
    let reasons: Vec<_> = reasons
        .into_iter()
        .map(|reason| reason.to_string())
        .collect();
    Error::Unavailable(format!("no usable GPU ({})", reasons.join("; ")))
}

/// Starts the vendor's driver, once in a process.
pub(super) fn start_driver(vendor: Vendor) -> Result<&'static dyn Driver> {
    static DRIVERS: [OnceLock<Result<Box<dyn Driver>>>; 2] = [const { OnceLock::new() }; 2];
    let _running = exit::hold_off()?;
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
