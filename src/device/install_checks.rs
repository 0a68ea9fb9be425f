//! The library search, in folders that are laid out like the vendors' installs and hold stand-ins.
//! `tests/drivers.rs` has the cases that need a process of their own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use libloading::Library;
use tempfile::TempDir;

use super::hip::install::CompilerLibraries;
use super::search_path::system_folders;
use super::{library, nvrtc};
use crate::Result;

/// The root of a file system.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn install(&self, file: &str, source: &str) {
        let (file, source_file) = (self.path(file), self.path("source.cpp"));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let source = format!("extern \"C\" {{ void marker() {{}} {source} }}");
        fs::write(&source_file, source).unwrap();
        let mut compile = Command::new("g++");
        compile.args(["-shared", "-fPIC", "-nostdlib", "-o"]);
        assert!(
            compile
                .args([file, source_file])
                .status()
                .unwrap()
                .success()
        );
    }

    fn install_nvrtc(&self, file: &str, (major, minor): (u32, u32), [oldest, newest]: [u32; 2]) {
        let source = format!(
            "int nvrtcVersion(int* major, int* minor) {{ *major = {major}; *minor = {minor}; return 0; }}
            int nvrtcGetNumSupportedArchs(int* count) {{ *count = 3; return 0; }}
            int nvrtcGetSupportedArchs(int* archs) {{ archs[0] = {oldest}; archs[1] = 90; archs[2] = {newest}; return 0; }}"
        );
        self.install(file, &source);
    }

    fn file_of(&self, library: &'static Library) -> String {
        // SAFETY: the function is looked up and never called.
        let marker = unsafe { library::function(library, "", "marker") }.unwrap();
        let path = library::path_of(marker).unwrap();
        path.strip_prefix(&self.0).unwrap().display().to_string()
    }

    /// Searches pip's folders and then the system's.
    fn nvrtc(&self, arch: &str, driver_version: u32) -> Result<String> {
        let pip = ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"].map(|folder| self.path(folder));
        let folders = [pip.into(), system_folders(&self.path("usr/local/cuda"))].concat();
        nvrtc::find(&folders, arch, driver_version).map(|library| self.file_of(library))
    }
}

#[test]
fn the_default_rocm_wins_and_otherwise_the_newest() {
    let machine = Machine::new();
    machine.install("opt/rocm-backup/lib/libamdhip64.so.7", "");
    for better in [
        "opt/rocm-6.2.4/lib/libamdhip64.so.6",
        "opt/rocm/core-7.9/lib/libamdhip64.so.7",
        "opt/rocm-7.9.1/lib/libamdhip64.so.7",
        "opt/rocm/core-7.10/lib/libamdhip64.so.7",
        "opt/rocm/lib/libamdhip64.so.6",
    ] {
        machine.install(better, "");
        let folders = system_folders(&machine.path("opt/rocm"));
        let found = library::open(&folders, "amdhip64", &[7, 6], "").unwrap();
        assert_eq!(machine.file_of(found), better);
    }
}

#[test]
fn two_releases_of_rocm_in_one_folder_are_not_mixed() {
    let machine = Machine::new();
    for file in [
        "hiprtc.so.6",
        "hiprtc.so.7",
        "amd_comgr.so.2",
        "amd_comgr.so.3",
    ] {
        machine.install(&format!("usr/lib/lib{file}"), "");
    }
    for (hip, comgr) in [(6, 2), (7, 3)] {
        let runtime = machine.path(&format!("usr/lib/libamdhip64.so.{hip}"));
        let found = CompilerLibraries::beside(&runtime).unwrap();
        assert_eq!(
            machine.file_of(found.hiprtc),
            format!("usr/lib/libhiprtc.so.{hip}")
        );
        assert_eq!(
            machine.file_of(found.comgr),
            format!("usr/lib/libamd_comgr.so.{comgr}")
        );
    }
}

#[test]
fn a_damaged_library_is_named() {
    let machine = Machine::new();
    fs::write(machine.path("libamdhip64.so.7"), "not a library").unwrap();
    let error = library::open(&[machine.path("")], "amdhip64", &[7], "").unwrap_err();
    assert!(
        error.to_string().contains("libamdhip64.so.7 did not load"),
        "{error}"
    );
}

#[test]
fn nvrtc_is_chosen_by_the_gpu_and_the_driver() {
    let machine = Machine::new();
    let (pip_13, pip_12) = (
        "nvidia/cu13/lib/libnvrtc.so.13",
        "nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
    );
    let system = "usr/local/cuda-12.8/lib64/libnvrtc.so.12";
    machine.install_nvrtc(pip_13, (13, 0), [75, 120]);
    machine.install_nvrtc(pip_12, (12, 6), [70, 89]);
    machine.install_nvrtc(system, (12, 8), [70, 120]);
    for (arch, driver, expected) in [
        ("sm_90", 13, pip_13),
        ("sm_90", 12, pip_12),
        ("sm_70", 13, pip_12),
        ("sm_120", 12, system),
    ] {
        assert_eq!(machine.nvrtc(arch, driver).unwrap(), expected);
    }
    let error = machine.nvrtc("sm_35", 13).unwrap_err().to_string();
    for file in [pip_13, pip_12, system] {
        assert!(
            error.contains(&format!("{file} does not know sm_35")),
            "{error}"
        );
    }
}

#[test]
fn an_unversioned_nvrtc_must_suit_the_driver() {
    let machine = Machine::new();
    let file = "usr/local/cuda/lib64/libnvrtc.so";
    machine.install_nvrtc(file, (13, 0), [75, 120]);
    let error = machine.nvrtc("sm_90", 12).unwrap_err().to_string();
    assert!(
        error.contains("does not suit a driver of CUDA 12"),
        "{error}"
    );
    assert_eq!(machine.nvrtc("sm_90", 13).unwrap(), file);
}

#[test]
fn nvrtc_gets_the_builtins_beside_it() {
    let machine = Machine::new();
    let builtins = "nvidia/cu13/lib/libnvrtc-builtins.so.13.0";
    machine.install_nvrtc("nvidia/cu13/lib/libnvrtc.so.13", (13, 0), [75, 120]);
    machine.install(builtins, "");
    machine.nvrtc("sm_90", 13).unwrap();
    let mapped = fs::read_to_string("/proc/self/maps").unwrap();
    let builtins = machine.path(builtins).canonicalize().unwrap();
    assert!(mapped.contains(builtins.to_str().unwrap()));
}
