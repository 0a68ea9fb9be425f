//! The name of one GPU. It is outside `device` because errors hold it.

use std::fmt;

/// The maker of a GPU, by the name of its driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Vendor {
    /// AMD, through HIP.
    Hip,
    /// NVIDIA, through CUDA.
    Cuda,
}

impl Vendor {
    /// In the order that `auto` tries them.
    pub(crate) const ALL: [Self; 2] = [Self::Hip, Self::Cuda];

    fn name(self) -> &'static str {
        match self {
            Self::Hip => "hip",
            Self::Cuda => "cuda",
        }
    }
}

/// One GPU, written `hip:0` or `cuda:1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DeviceId {
    /// Whose driver runs the GPU.
    pub vendor: Vendor,
    /// The GPU's number in that driver.
    pub ordinal: u16,
}

impl DeviceId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (name, ordinal) = text.trim().split_once(':')?;
        let vendor = Vendor::ALL
            .into_iter()
            .find(|vendor| name.eq_ignore_ascii_case(vendor.name()))?;
        Some(Self {
            vendor,
            ordinal: ordinal.parse().ok()?,
        })
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.vendor.name(), self.ordinal)
    }
}
