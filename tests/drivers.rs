//! Finding and opening a GPU, which a process does once. These tests need `emulator/run`.

mod process;

mod emulated {
    use std::path::{Path, PathBuf};
    use std::{env, fs};

    use datafusion_gpu_sort::Error;
    use datafusion_gpu_sort::device::{
        Device, DeviceSelector, Program, Vendor, add_library_folder, devices, loaded_libraries,
    };
    use datafusion_gpu_sort::engine::{Gpu, GpuState};
    use futures::executor::block_on;
    use libloading::Library;
    use tempfile::TempDir;

    use crate::process::{in_fresh_process, in_fresh_process_with};

    const ROCM_7: [&str; 3] = ["libamdhip64.so.7", "libhiprtc.so.7", "libamd_comgr.so.3"];
    const PYTORCH: [&str; 3] = ["libamdhip64.so", "libhiprtc.so", "libamd_comgr.so"];

    fn emulator() -> PathBuf {
        let root = env::var_os("ROCM_PATH").expect("this test needs emulator/run");
        Path::new(&root).join("lib/libamdhip64.so")
    }

    /// Copies the emulator to each of `files` in `folder`.
    fn install(root: &TempDir, folder: &str, files: &[&str]) -> Vec<PathBuf> {
        let folder = root.path().canonicalize().unwrap().join(folder);
        fs::create_dir_all(&folder).unwrap();
        let paths: Vec<_> = files.iter().map(|file| folder.join(file)).collect();
        for path in &paths {
            fs::copy(emulator(), path).unwrap();
        }
        paths
    }

    fn set_rocm_path(path: &Path) {
        // SAFETY: this test is alone in its process, and has started no thread.
        unsafe { env::set_var("ROCM_PATH", path) };
    }

    fn libraries_in_use() -> Vec<PathBuf> {
        devices().unwrap();
        loaded_libraries(Vendor::Hip)
    }

    #[test]
    fn a_loaded_rocm_wins_over_rocm_path() {
        if in_fresh_process() {
            let root = TempDir::new().unwrap();
            let pytorch = install(&root, "site packages/torch/lib", &PYTORCH);
            // SAFETY: it is the emulator.
            let _imported = unsafe { Library::new(&pytorch[0]) }.unwrap();
            assert!(loaded_libraries(Vendor::Hip).is_empty());
            assert_eq!(libraries_in_use(), pytorch);
        }
    }

    #[test]
    fn a_lean_install_in_rocm_path_wins_over_an_added_folder() {
        if in_fresh_process() {
            let root = TempDir::new().unwrap();
            install(&root, "rocm/core-7.9/lib", &ROCM_7);
            let newest = install(&root, "rocm/core-7.10/lib", &ROCM_7);
            install(&root, "torch/lib", &PYTORCH);
            add_library_folder(root.path().join("torch/lib"));
            set_rocm_path(&root.path().join("rocm"));
            assert_eq!(libraries_in_use(), newest);
        }
    }

    #[test]
    fn an_added_folder_without_rocm_is_passed_over() {
        if in_fresh_process() {
            let root = TempDir::new().unwrap();
            install(&root, "torch/lib", &["libtorch.so"]);
            let pip = install(&root, "_rocm_sdk_core/lib", &ROCM_7);
            add_library_folder(root.path().join("torch/lib"));
            add_library_folder(root.path().join("_rocm_sdk_core/lib"));
            set_rocm_path("".as_ref());
            assert_eq!(libraries_in_use(), pip);
        }
    }

    #[test]
    fn a_runtime_never_gets_the_compiler_of_another_install() {
        if in_fresh_process() {
            let root = TempDir::new().unwrap();
            install(&root, "lib", &["libamdhip64.so.6", "libamd_comgr.so.2"]);
            install(&root, "other", &ROCM_7);
            add_library_folder(root.path().join("other"));
            set_rocm_path(root.path());
            let error = Device::open(&"hip:0".parse().unwrap()).unwrap_err();
            let expected = "libhiprtc.so was not found: install it beside";
            assert!(error.to_string().contains(expected), "{error}");
        }
    }

    #[test]
    fn auto_takes_an_mi300a_and_no_other_integrated_gpu() {
        // The second has no flag, as under ROCm 6.1.
        if in_fresh_process_with(&[
            ("EMULATOR_DEVICES", "3"),
            ("EMULATOR_ARCH", "gfx1200,gfx1103,gfx942:sramecc+:xnack+"),
            ("EMULATOR_INTEGRATED", "1,0,1"),
        ]) {
            let opened = Device::open_all(&DeviceSelector::Auto).unwrap();
            let ids = Vec::from_iter(opened.iter().map(|gpu| gpu.info().id.to_string()));
            assert_eq!(ids, ["hip:2"]);
        }
    }

    #[test]
    fn a_temporary_folder_that_cannot_be_written_is_named() {
        if in_fresh_process_with(&[("TMPDIR", "/no/such/folder")]) {
            let device = Device::open(&DeviceSelector::Auto).unwrap();
            let error = device
                .load(&Program::new("// Never cached."))
                .err()
                .unwrap();
            assert!(
                error
                    .to_string()
                    .contains("temporary folder, /no/such/folder"),
                "{error}"
            );
        }
    }

    #[test]
    fn a_gpu_that_did_not_open_says_why_and_can_open_later() {
        if in_fresh_process_with(&[("EMULATOR_FAIL_CALL", "1")]) {
            let auto = &DeviceSelector::Auto;
            let failure = block_on(Gpu::open(auto)).err().unwrap();
            assert!(!matches!(failure, Error::Unavailable(_)), "{failure}");
            let GpuState::Unavailable(cause) = Gpu::state(auto) else {
                panic!("the failure was forgotten");
            };
            assert_eq!(cause.to_string(), failure.to_string());
            block_on(Gpu::open(auto)).unwrap();
            assert!(matches!(Gpu::state(auto), GpuState::Ready(_)));
        }
    }
}
