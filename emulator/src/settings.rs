//! The `EMULATOR_*` variables, read once.

use std::str::FromStr;
use std::sync::LazyLock;

use crate::error::fatal;

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::from_environment);

pub struct Settings {
    pub gpus: Vec<Model>,
    pub device_bytes: usize,
    pub pinned_bytes: usize,
    pub link_bytes_per_second: Option<f64>,
    pub fail_call: u64,
    pub fail_sticky: bool,
    pub corrupt_from_bytes: usize,
    pub sanitize: bool,
    pub seed: u64,
}

pub struct Model {
    pub arch: String,
    pub integrated: bool,
}

impl Settings {
    fn from_environment() -> Self {
        let arch = match value("EMULATOR_WAVE").unwrap_or(64) {
            32 => "gfx1100",
            64 => "gfx942:sramecc+:xnack-",
            other => fatal(format_args!("EMULATOR_WAVE is 32 or 64, not {other}")),
        };
        let gpu = |index| Model {
            arch: value_for_gpu("EMULATOR_ARCH", index).unwrap_or_else(|| arch.to_owned()),
            integrated: value_for_gpu("EMULATOR_INTEGRATED", index).unwrap_or(0) != 0,
        };
        Self {
            gpus: (0..value("EMULATOR_DEVICES").unwrap_or(1))
                .map(gpu)
                .collect(),
            device_bytes: value("EMULATOR_MEMORY").unwrap_or(4 << 30),
            pinned_bytes: value("EMULATOR_PINNED").unwrap_or(usize::MAX),
            link_bytes_per_second: value("EMULATOR_LINK").filter(|&rate| rate > 0.0),
            fail_call: value("EMULATOR_FAIL_CALL").unwrap_or(0),
            fail_sticky: value("EMULATOR_FAIL_STICKY").unwrap_or(0) != 0,
            corrupt_from_bytes: value("EMULATOR_CORRUPT").unwrap_or(usize::MAX),
            sanitize: value("EMULATOR_SANITIZE").unwrap_or(0) != 0,
            seed: value("EMULATOR_SEED").unwrap_or(0),
        }
    }
}

fn value<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(parse(name, &text))
}

/// From a list with commas, whose last entry also holds for the remaining GPUs.
fn value_for_gpu<T: FromStr>(name: &str, gpu: usize) -> Option<T> {
    let list: String = value(name)?;
    Some(parse(name, list.split(',').take(gpu + 1).last()?))
}

fn parse<T: FromStr>(name: &str, text: &str) -> T {
    text.parse()
        .unwrap_or_else(|_| fatal(format_args!("{name} takes a plain number, not {text:?}")))
}
