//! Which cards the machine has, and which of them a selector means.

use super::compiler::Compiler;
use super::{DeviceId, DeviceSelector, Vendor, driver, exit};
use crate::{Error, Result};

/// What a kernel is compiled for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// Whose compiler builds it.
    pub vendor: Vendor,
    /// The compiler's name for the architecture, such as `gfx942` or `sm_90`.
    pub arch: String,
    /// Lanes in a warp: 32 or 64.
    pub wave: u32,
    /// The most shared memory that a block can ask for, in bytes.
    pub shared_memory: u32,
}

/// A card, as its driver describes it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name by which a [`DeviceSelector`] picks it.
    pub id: DeviceId,
    /// The product's name.
    pub name: String,
    /// What its kernels are compiled for.
    pub target: Target,
    /// Its memory, in bytes.
    pub memory: usize,
    /// Its multiprocessors (compute units).
    pub multiprocessors: u32,
    /// Whether it shares the host's memory.
    pub integrated: bool,
    /// Why kernels cannot be compiled for it, if so.
    pub unusable: Option<Error>,
}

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
    let driver = driver::start(vendor)?;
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
