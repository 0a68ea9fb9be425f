//! Loads the vendors' shared libraries at run time.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::Library;
use libloading::os::unix;
use parking_lot::Mutex;

use super::Vendor;
use crate::{Error, Result};

/// Declares a table of C functions, and a `resolve` that fills it from a library.
/// `$prefix` goes before each name.
macro_rules! function_table {
    ($table:ident { $($name:ident($($argument:ty),*) -> $result:ty;)* }) => {
        #[allow(non_snake_case)]
        pub(super) struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl $table {
            pub fn resolve(library: &'static libloading::Library, prefix: &str) -> $crate::Result<Self> {
                // SAFETY: the table gives each function the signature of its C declaration.
                unsafe {
                    Ok(Self {
                        $($name: $crate::device::library::function(library, prefix, stringify!($name))?,)*
                    })
                }
            }
        }
    };
}
pub(super) use function_table;

/// # Safety
/// `F` must be the function's type.
pub(super) unsafe fn function<F: Copy>(
    library: &'static Library,
    prefix: &str,
    name: &str,
) -> Result<F> {
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    let symbol = unsafe { library.get::<F>(format!("{prefix}{name}")) };
    symbol.map(|function| *function).map_err(|_| {
        Error::Unavailable(format!(
            "the installed GPU libraries lack {prefix}{name}: install ROCm 6 or later, or CUDA 12 or later"
        ))
    })
}

/// Loads a library and never unloads it.
pub(super) fn load(path: &Path) -> Result<&'static Library> {
    // SAFETY: the vendor's library runs only its own initialisers.
    let library = unsafe { Library::new(path) }.map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Error::Unavailable(format!("{} did not load ({cause})", path.display()))
    })?;
    Ok(Box::leak(Box::new(library)))
}

/// The copy of `lib{name}.so` that other code in the process has loaded, if any.
pub(super) fn already_loaded(name: &str) -> Option<&'static Library> {
    let mappings = std::fs::read("/proc/self/maps").ok()?;
    let mappings = String::from_utf8_lossy(&mappings);
    let file = format!("/lib{name}.so");
    let mapping = mappings.lines().find(|line| line.contains(&file))?;
    let path = &mapping[mapping.find('/')?..];
    // SAFETY: nothing is loaded, so no initialiser runs.
    let library = unsafe { unix::Library::open(Some(path), libc::RTLD_NOLOAD | libc::RTLD_LAZY) };
    Some(Box::leak(Box::new(library.ok()?.into())))
}

/// The first `lib{name}.so` in `folders` that loads, under one of `versions` or unversioned.
pub(super) fn open(
    folders: &[PathBuf],
    name: &str,
    versions: &[u32],
    remedy: &str,
) -> Result<&'static Library> {
    find(folders, name, versions, remedy, Ok)
}

/// The first that loads and passes `check`. The error says what was wrong with each copy.
pub(super) fn find(
    folders: &[PathBuf],
    name: &str,
    versions: &[u32],
    remedy: &str,
    check: impl Fn(&'static Library) -> Result<&'static Library>,
) -> Result<&'static Library> {
    let versioned = versions
        .iter()
        .map(|version| format!("lib{name}.so.{version}"));
    let files: Vec<_> = versioned.chain([format!("lib{name}.so")]).collect();
    let mut faults = Vec::new();
    for folder in folders {
        for path in files.iter().map(|file| folder.join(file)) {
            let fault = match load(&path).map(&check) {
                Ok(Ok(library)) => return Ok(library),
                Err(_) if !(path.is_absolute() && path.exists()) => continue,
                Ok(Err(fault)) | Err(fault) => fault.to_string(),
            };
            if !faults.contains(&fault) {
                faults.push(fault);
            }
        }
    }
    if faults.is_empty() {
        faults.push(format!("lib{name}.so was not found"));
    }
    let faults = faults.join(", and ");
    Err(Error::Unavailable(format!("{faults}: {remedy}")))
}

/// The file that holds `function`, by the name under which it was loaded.
pub(super) fn path_of(function: *const ()) -> Result<PathBuf> {
    // SAFETY: `dladdr` fills the struct, and on success its name is a C string that the loader owns.
    let name = unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(function.cast(), &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
    };
    name.map(|name| OsStr::from_bytes(name.to_bytes()).into())
        .ok_or_else(|| Error::Internal("a driver's function is in no library".into()))
}

static IN_USE: Mutex<Vec<(Vendor, PathBuf)>> = Mutex::new(Vec::new());

/// Adds the file that holds `function` to [`loaded_libraries`].
pub(super) fn note_in_use(vendor: Vendor, function: *const ()) {
    let mut in_use = IN_USE.lock();
    if let Some(entry) = real_path_of(function).map(|path| (vendor, path))
        && !in_use.contains(&entry)
    {
        in_use.push(entry);
    }
}

/// The files of the vendor's runtime and then of its compiler, as far as this process has loaded them.
///
/// It loads nothing, so call [`devices`](super::devices) first. Symbolic links are resolved.
pub fn loaded_libraries(vendor: Vendor) -> Vec<PathBuf> {
    let in_use = IN_USE.lock();
    let of_vendor = in_use.iter().filter(|(owner, _)| *owner == vendor);
    of_vendor.map(|(_, path)| path.clone()).collect()
}

fn real_path_of(function: *const ()) -> Option<PathBuf> {
    path_of(function).ok()?.canonicalize().ok()
}

/// The path, size and age of the library that holds `function`. Any upgrade changes it.
pub(super) fn identity(function: *const ()) -> Option<String> {
    let path = real_path_of(function)?;
    let file = path.metadata().ok()?;
    Some(format!(
        "{path:?} {} {:?}",
        file.len(),
        file.modified().ok()?
    ))
}

/// The text that a library wrote into a buffer, up to the first NUL.
pub(super) fn text(buffer: &[u8]) -> String {
    let end = buffer
        .iter()
        .position(|byte| *byte == 0)
        .unwrap_or(buffer.len());
    String::from_utf8_lossy(&buffer[..end]).into_owned()
}
