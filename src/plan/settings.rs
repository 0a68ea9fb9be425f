//! The `gpu_sort.*` settings.

use std::any::Any;
use std::fmt;

use datafusion::common::{Result, config_datafusion_err, config_err};
use datafusion::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::prelude::SessionContext;

use crate::device::DeviceSelector;

/// Which sorts go to the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Those where the GPU wins. DataFusion does the rest.
    #[default]
    Auto,
    /// All of them, whatever their size. One that cannot is an error.
    Require,
    /// None.
    Off,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Require => "require",
            Self::Off => "off",
        })
    }
}

/// The `gpu_sort.*` settings of a session.
///
/// Change them with `SET`, or pass them to `SessionConfig::with_option_extension`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GpuSortOptions {
    /// Which sorts go to the GPU.
    pub mode: Mode,
    /// The GPUs to use.
    pub device: DeviceSelector,
    /// Under [`Mode::Auto`], the fewest input rows that go to the GPU. With `None` the number
    /// is far higher for as long as the device has not been started.
    pub min_rows: Option<usize>,
    /// A budget in bytes on each GPU. All sorts that have the same value share one budget.
    pub device_memory_limit: Option<usize>,
    /// Not a setting: the query that is being planned writes to a table that has its own sink.
    #[cfg(feature = "parquet")]
    pub(crate) keeps_sinks: bool,
}

impl GpuSortOptions {
    pub(crate) fn of(config: &ConfigOptions) -> Self {
        config.extensions.get().cloned().unwrap_or_default()
    }
}

struct Setting {
    name: &'static str,
    description: &'static str,
    takes: &'static str,
    show: fn(&GpuSortOptions) -> String,
    /// Returns `None`, and changes nothing, if the value is not one that the setting takes.
    store: fn(&mut GpuSortOptions, &str) -> Option<()>,
}

// Not `extensions_options!`: it lists keys without their prefix, so `SHOW` cannot find them.
const SETTINGS: [Setting; 4] = [
    Setting {
        name: "mode",
        description: "Which sorts go to the GPU: those where it wins (auto), all (require) or none (off)",
        takes: "'auto', 'require' or 'off'",
        show: |options| options.mode.to_string(),
        store: |options, value| {
            let modes = [Mode::Auto, Mode::Require, Mode::Off];
            options.mode = modes.into_iter().find(|mode| mode.to_string() == value)?;
            Some(())
        },
    },
    Setting {
        name: "device",
        description: "The GPUs to use, as gpu_devices() names them",
        takes: "'auto', a GPU such as 'hip:0' or 'cuda:1', or a list such as 'hip:0,hip:1'",
        show: |options| options.device.to_string(),
        store: |options, value| {
            options.device = value.parse().ok()?;
            Some(())
        },
    },
    Setting {
        name: "min_rows",
        description: "The fewest input rows that the auto mode sends to the GPU",
        takes: "'auto' or a number of rows",
        show: |options| show_number(options.min_rows),
        store: |options, value| {
            options.min_rows = auto_or(value, |rows| rows.parse().ok())?;
            Some(())
        },
    },
    Setting {
        name: "device_memory_limit",
        description: "A memory budget on each GPU, shared by all sorts that have the same value",
        takes: "'auto' or a size above zero, in bytes or such as '64M' or '2G'",
        show: |options| show_size(options.device_memory_limit),
        store: |options, value| {
            options.device_memory_limit = auto_or(value, parse_size)?;
            Some(())
        },
    },
];

fn auto_or(value: &str, parse: impl Fn(&str) -> Option<usize>) -> Option<Option<usize>> {
    match value {
        "auto" => Some(None),
        _ => parse(value).map(Some),
    }
}

fn parse_size(value: &str) -> Option<usize> {
    let with_unit = || SessionContext::parse_capacity_limit("", &value.to_uppercase()).ok();
    let bytes = value.parse().ok().or_else(with_unit)?;
    (bytes > 0).then_some(bytes)
}

fn show_number(number: Option<usize>) -> String {
    number.map_or("auto".into(), |number| number.to_string())
}

fn show_size(bytes: Option<usize>) -> String {
    let in_unit = |(shift, unit)| {
        let whole = bytes.filter(|bytes| bytes.trailing_zeros() >= shift)?;
        Some(format!("{}{unit}", whole >> shift))
    };
    let units = [(30, 'G'), (20, 'M'), (10, 'K')];
    let shown = units.into_iter().find_map(in_unit);
    shown.unwrap_or_else(|| show_number(bytes))
}

impl ConfigExtension for GpuSortOptions {
    const PREFIX: &'static str = "gpu_sort";
}

impl ExtensionOptions for GpuSortOptions {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let Some(setting) = SETTINGS.iter().find(|setting| setting.name == key) else {
            let names = SETTINGS.map(|setting| setting.name).join(", ");
            return config_err!("gpu_sort has no setting '{key}'; it has {names}");
        };
        (setting.store)(self, &value.trim().to_lowercase()).ok_or_else(|| {
            config_datafusion_err!("gpu_sort.{key} takes {}, not '{value}'", setting.takes)
        })
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let entry = |setting: &Setting| ConfigEntry {
            key: format!("{}.{}", Self::PREFIX, setting.name),
            value: Some((setting.show)(self)),
            description: setting.description,
        };
        SETTINGS.iter().map(entry).collect()
    }
}
