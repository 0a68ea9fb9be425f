//! Chooses among the installed copies of NVRTC.

use std::ffi::{c_int, c_uint};
use std::path::PathBuf;

use libloading::Library;

use super::library::{self, function_table};
use crate::{Error, Result};

const MIN_MAJOR_VERSION: u32 = 12;

function_table!(Queries {
    nvrtcVersion(*mut c_int, *mut c_int) -> c_uint;
    nvrtcGetNumSupportedArchs(*mut c_int) -> c_uint;
    nvrtcGetSupportedArchs(*mut c_int) -> c_uint;
});

/// The first NVRTC in `folders` that compiles for `arch`, and whose code a driver of CUDA
/// `driver_version` runs. NVRTC 13 has dropped the V100, and 12.6 predates Blackwell.
pub(super) fn find(
    folders: &[PathBuf],
    arch: &str,
    driver_version: u32,
) -> Result<&'static Library> {
    let versions: Vec<_> = (MIN_MAJOR_VERSION..=driver_version).rev().collect();
    let remedy = format!(
        "install an NVRTC that supports {arch}, from CUDA {driver_version} or earlier, or set CUDA_PATH to where it is"
    );
    library::find(folders, "nvrtc", &versions, &remedy, |nvrtc| {
        let queries = Queries::resolve(nvrtc, "")?;
        let path = library::path_of(queries.nvrtcVersion as *const ())?;
        let (major, minor) = queries.version();
        // The file's name is no guide when it has no version.
        let fault = if !versions.contains(&major) {
            format!("does not suit a driver of CUDA {driver_version}")
        } else if !queries.supports(arch) {
            format!("does not know {arch}")
        } else {
            // NVRTC asks the loader for this by name, and pip's 13.0 does not say where to look.
            let builtins = format!("libnvrtc-builtins.so.{major}.{minor}");
            library::load(&path.with_file_name(builtins)).ok();
            return Ok(nvrtc);
        };
        Err(Error::Unavailable(format!(
            "NVRTC {major}.{minor} at {} {fault}",
            path.display()
        )))
    })
}

impl Queries {
    fn version(&self) -> (u32, u32) {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the outputs are locals.
        unsafe { (self.nvrtcVersion)(&mut major, &mut minor) };
        (major as u32, minor as u32)
    }

    fn supports(&self, arch: &str) -> bool {
        let mut count = 0;
        // SAFETY: the first call says how many numbers the second writes.
        let numbers = unsafe {
            (self.nvrtcGetNumSupportedArchs)(&mut count);
            let mut numbers = vec![0; count as usize];
            (self.nvrtcGetSupportedArchs)(numbers.as_mut_ptr());
            numbers
        };
        numbers.iter().any(|number| format!("sm_{number}") == arch)
    }
}
