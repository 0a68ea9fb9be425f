//! The AMD architectures.

use std::ffi::CStr;

pub const SHARED_BYTES: usize = 64 << 10;
pub const MULTIPROCESSORS: usize = 4;

/// What the emulated compiler knows. Like hipRTC 6.3, it does not know gfx950.
pub const KNOWN: [&CStr; 9] = [
    c"amdgcn-amd-amdhsa--gfx906",
    c"amdgcn-amd-amdhsa--gfx908",
    c"amdgcn-amd-amdhsa--gfx90a",
    c"amdgcn-amd-amdhsa--gfx942",
    c"amdgcn-amd-amdhsa--gfx1030",
    c"amdgcn-amd-amdhsa--gfx1100",
    c"amdgcn-amd-amdhsa--gfx1103",
    c"amdgcn-amd-amdhsa--gfx1200",
    c"amdgcn-amd-amdhsa--gfx1201",
];

/// `gfx942` for `gfx942:sramecc+:xnack-`.
pub fn without_features(arch: &str) -> &str {
    arch.split_once(':')
        .map_or(arch, |(processor, _)| processor)
}

pub fn is_known(arch: &str) -> bool {
    let suffix = format!("--{}", without_features(arch));
    KNOWN
        .iter()
        .any(|isa| isa.to_bytes().ends_with(suffix.as_bytes()))
}

pub fn wave_lanes(arch: &str) -> u32 {
    if arch.starts_with("gfx9") { 64 } else { 32 }
}
