//! The folders in which a vendor's libraries may be installed.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::Vendor;

/// A bare file name makes the loader search its own path.
pub(super) const LOADER: &str = "";

static ADDED_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Also looks for libraries in `folder`, such as a package manager's. It is searched after
/// `ROCM_PATH` or `CUDA_PATH`, and before the system.
///
/// It must come before the first use of a GPU.
pub fn add_library_folder(folder: PathBuf) {
    ADDED_FOLDERS.lock().push(folder);
}

/// The install that the user names, added folders, the loader's own path, then the usual places.
pub(super) fn folders(vendor: Vendor) -> Vec<PathBuf> {
    let (variable, usual) = match vendor {
        Vendor::Hip => ("ROCM_PATH", "/opt/rocm"),
        Vendor::Cuda => ("CUDA_PATH", "/usr/local/cuda"),
    };
    let named = std::env::var_os(variable).filter(|root| !root.is_empty());
    let mut folders = named.map_or(Vec::new(), |root| install_folders(root.as_ref(), &[]));
    // Before the system's, since a PyTorch that is imported later needs its own copies.
    folders.extend_from_slice(&ADDED_FOLDERS.lock());
    folders.push(LOADER.into());
    folders.extend(system_folders(usual.as_ref()));
    folders
}

/// Those of `usual`, such as `/opt/rocm`, and of the releases beside it, such as `/opt/rocm-6.4.1`.
pub(super) fn system_folders(usual: &Path) -> Vec<PathBuf> {
    install_folders(usual, &releases(usual))
}

/// The library folders of `root`, then of `others` and ROCm's lean `core-X.Y` installs, newest first.
fn install_folders(root: &Path, others: &[Release]) -> Vec<PathBuf> {
    let mut releases = [others, &releases(&root.join("core"))].concat();
    releases.sort_by_key(|release| Reverse(release.version.clone()));
    let roots = releases.iter().map(|release| release.root.as_path());
    std::iter::once(root)
        .chain(roots)
        .flat_map(|root| [root.join("lib"), root.join("lib64")])
        .collect()
}

#[derive(Clone)]
struct Release {
    version: Vec<u32>,
    root: PathBuf,
}

/// The folders named `{stem}-X.Y`, with any number of parts in the version.
fn releases(stem: &Path) -> Vec<Release> {
    let prefix = format!("{}-", stem.display());
    let release = |root: PathBuf| {
        let parts = root.to_str()?.strip_prefix(&prefix)?.split('.');
        let version = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        Some(Release { version, root })
    };
    let entries = stem.parent().and_then(|parent| parent.read_dir().ok());
    let entries = entries.into_iter().flatten().flatten();
    entries.filter_map(|entry| release(entry.path())).collect()
}
