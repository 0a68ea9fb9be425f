//! Finds the vendors' shared libraries at run time.

use std::path::{Path, PathBuf};

use libloading::Library;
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

/// Loads `lib{name}.so` and never unloads it, under the first of `versions` that is there, or unversioned.
pub(super) fn open(
    vendor: Vendor,
    name: &str,
    versions: &[u32],
    remedy: &str,
) -> Result<&'static Library> {
    let versioned = versions
        .iter()
        .map(|version| format!("lib{name}.so.{version}"));
    let files: Vec<_> = versioned.chain([format!("lib{name}.so")]).collect();
    let mut fault = None;
    for folder in search_path(vendor) {
        for path in files.iter().map(|file| folder.join(file)) {
            // SAFETY: the vendor's library runs only its own initialisers.
            match unsafe { Library::new(&path) } {
                Ok(library) => return Ok(Box::leak(Box::new(library))),
                Err(error) if path.is_absolute() && path.exists() => {
                    let cause = std::error::Error::source(&error)
                        .map_or(error.to_string(), ToString::to_string);
                    fault.get_or_insert(format!("{} did not load ({cause})", path.display()));
                }
                Err(_) => {}
            }
        }
    }
    let fault = fault.unwrap_or(format!("lib{name}.so was not found"));
    Err(Error::Unavailable(format!("{fault}: {remedy}")))
}

static ADDED_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Also looks in `folder`, such as a package manager's, for a library that the system lacks.
///
/// It must come before the first use of a GPU.
pub fn add_library_folder(folder: PathBuf) {
    ADDED_FOLDERS.lock().push(folder);
}

/// The folder that the user names, the loader's own path, the usual place, then added folders.
fn search_path(vendor: Vendor) -> Vec<PathBuf> {
    let (variable, usual) = match vendor {
        Vendor::Hip => ("ROCM_PATH", "/opt/rocm"),
        Vendor::Cuda => ("CUDA_PATH", "/usr/local/cuda"),
    };
    let under = |root: &Path| [root.join("lib"), root.join("lib64")];
    let named = std::env::var_os(variable).filter(|root| !root.is_empty());
    let named = named.into_iter().flat_map(|root| under(root.as_ref()));
    named
        .chain([PathBuf::new()])
        .chain(under(usual.as_ref()))
        .chain(ADDED_FOLDERS.lock().clone())
        .collect()
}

/// The path, size and age of the library that holds `function`. Any upgrade changes it.
pub(super) fn identity(function: *const ()) -> Option<String> {
    // SAFETY: `dladdr` fills the struct, and on success its name is a C string that the loader owns.
    let name = unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(function.cast(), &mut info) != 0)
            .then(|| std::ffi::CStr::from_ptr(info.dli_fname))?
    };
    let path = std::fs::canonicalize(name.to_str().ok()?).ok()?;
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
