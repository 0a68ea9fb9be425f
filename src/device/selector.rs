//! The names by which users choose GPUs.

use std::fmt;
use std::str::FromStr;

use super::DeviceId;
use crate::Error;

/// Which GPUs to use: `auto`, or a list such as `hip:0,hip:1`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum DeviceSelector {
    /// The discrete GPUs and MI300As that the installed compiler knows, AMD before NVIDIA.
    #[default]
    Auto,
    /// These GPUs.
    Listed(Vec<DeviceId>),
}

impl FromStr for DeviceSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.trim().eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        let mut ids = Vec::new();
        for part in text.split(',') {
            let id = DeviceId::parse(part).ok_or_else(|| {
                Error::InvalidArgument(format!(
                    "'{text}' names no device: use 'auto', 'hip:N', 'cuda:N' or a list such as 'hip:0,hip:1'"
                ))
            })?;
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        Ok(Self::Listed(ids))
    }
}

impl fmt::Display for DeviceSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Listed(ids) => {
                let names: Vec<_> = ids.iter().map(DeviceId::to_string).collect();
                f.write_str(&names.join(","))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_read_as_people_type_them() {
        for (typed, meant) in [
            (" AUTO ", "auto"),
            ("CUDA:1", "cuda:1"),
            ("hip:0, hip:2,hip:0", "hip:0,hip:2"),
        ] {
            assert_eq!(typed.parse::<DeviceSelector>().unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_bad_selector_is_refused_with_the_forms_taken() {
        for typed in [
            "",
            "gpu",
            "hip",
            "hip:-1",
            "metal:0",
            "hip:0,",
            "auto,hip:0",
        ] {
            let message = typed.parse::<DeviceSelector>().unwrap_err().to_string();
            assert!(message.contains("'cuda:N'"), "{message}");
        }
    }
}
