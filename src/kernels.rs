//! The kernel source, embedded in the crate.

macro_rules! embed {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../kernels/", $path))),)*]
    };
}

/// Each file that a program can `#include`: its path under `kernels/`, and its text.
pub(crate) const FILES: &[(&str, &str)] = embed!["platform.h",];

/// Every program that this crate compiles for `target`.
#[cfg(test)]
pub(crate) fn variants(_target: &crate::device::Target) -> Vec<crate::device::Program> {
    vec![crate::device::Program::file("platform.h")]
}
