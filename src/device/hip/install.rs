//! Chooses one ROCm for the process. A mix of two releases crashes in the compiler.

use std::path::{Path, PathBuf};

use libloading::Library;

use crate::Result;
use crate::device::library;
use crate::device::search_path::LOADER;

const VERSIONS: &[u32] = &[7, 6];

/// A runtime that the process already has, such as PyTorch's, or else the first in `folders`.
/// A second runtime in one process finds no GPU.
pub(in crate::device) fn runtime(folders: &[PathBuf]) -> Result<&'static Library> {
    let remedy = "install ROCm 6 or later, or set ROCM_PATH to where it is";
    library::already_loaded("amdhip64")
        .map_or_else(|| library::open(folders, "amdhip64", VERSIONS, remedy), Ok)
}

pub(in crate::device) struct CompilerLibraries {
    pub hiprtc: &'static Library,
    pub comgr: &'static Library,
}

impl CompilerLibraries {
    /// Those of the same release as the `runtime` file.
    pub fn beside(runtime: &Path) -> Result<Self> {
        let folder = runtime.parent().unwrap_or(runtime);
        let remedy = format!(
            "install it beside {}, or set ROCM_PATH to a complete ROCm",
            runtime.display()
        );
        // A distribution's folder can hold two releases. PyTorch's files have no version.
        let name = runtime.file_name().unwrap_or_default().to_string_lossy();
        let (hiprtc_versions, comgr_versions): (&[u32], &[u32]) = match name.split('.').nth(2) {
            Some("7") => (&[7], &[3]),
            Some("6") => (&[6], &[2, 3]),
            _ => (VERSIONS, &[3, 2]),
        };
        // hipRTC asks the loader for comgr by name, and gets this copy. Spack and Nix keep it in a
        // folder of its own, from which the runtime has loaded it.
        let comgr_folders = [folder.into(), LOADER.into()];
        Ok(Self {
            comgr: library::open(&comgr_folders, "amd_comgr", comgr_versions, &remedy)?,
            hiprtc: library::open(&[folder.into()], "hiprtc", hiprtc_versions, &remedy)?,
        })
    }
}
