//! Code objects, and the kernels in them once loaded.
//!
//! A code object is `MAGIC`, the length and the hash of its body, and the body: the architecture, a
//! NUL and a shared library.

use std::ffi::{CStr, CString, c_void};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::OsStrExt;

use crate::arch;
use crate::error::{Error, Result};
use crate::execute::{Context, Descriptor};
use crate::scratch::Scratch;
use crate::settings::SETTINGS;

const MAGIC: [u8; 8] = *b"EMULATED";

pub fn code_object(arch: &str, library: &[u8]) -> Vec<u8> {
    let body = [arch::without_features(arch).as_bytes(), b"\0", library].concat();
    [
        &MAGIC[..],
        &body.len().to_ne_bytes(),
        &hash(&body).to_ne_bytes(),
        &body,
    ]
    .concat()
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// Stays loaded for the life of the process.
pub struct Module {
    gpu: usize,
    library: usize,
}

#[derive(Clone)]
pub struct Kernel {
    pub name: String,
    pub gpu: usize,
    pub descriptor: &'static Descriptor,
    pub context: usize,
}

impl Module {
    /// # Safety
    /// `image` points to a whole code object, or to eight bytes that do not begin one.
    pub unsafe fn load(image: *const u8, gpu: usize) -> Result<Self> {
        let damaged = || Error::InvalidImage.because("the code object is damaged");
        // SAFETY: the caller's promise.
        let (body, expected_hash) = unsafe {
            if image.cast::<[u8; 8]>().read() != MAGIC {
                return Err(damaged());
            }
            let [length, hash] = image.add(8).cast::<[u64; 2]>().read_unaligned();
            (
                std::slice::from_raw_parts(image.add(24), length as usize),
                hash,
            )
        };
        if hash(body) != expected_hash {
            return Err(damaged());
        }
        let arch = arch::without_features(&SETTINGS.gpus[gpu].arch);
        let library = body
            .strip_prefix(format!("{arch}\0").as_bytes())
            .ok_or_else(|| {
                Error::NoBinaryForGpu.because(format_args!("the code object is not for {arch}"))
            })?;
        let library = open(library).map_err(|error| Error::InvalidImage.because(error))?;
        Ok(Self { gpu, library })
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel> {
        let name = name.to_string_lossy().into_owned();
        // Only an `extern "C"` kernel has a symbol under its plain name.
        self.symbol(&name)?;
        let descriptor = self
            .symbol(&format!("emulator_kernel_{name}"))?
            .cast::<Descriptor>();
        let context = self.symbol("emulator_context")?.cast::<Context>() as usize;
        Ok(Kernel {
            name,
            gpu: self.gpu,
            // SAFETY: the compiler gave the constant this type, and the library is never unloaded.
            descriptor: unsafe { &*descriptor },
            context,
        })
    }

    fn symbol(&self, name: &str) -> Result<*mut c_void> {
        let name = CString::new(name).map_err(|_| Error::NotFound)?;
        // SAFETY: the library is open, and the name is a C string.
        let address = unsafe { libc::dlsym(self.library as _, name.as_ptr()) };
        if address.is_null() {
            Err(Error::NotFound)
        } else {
            Ok(address)
        }
    }
}

fn open(library: &[u8]) -> std::io::Result<usize> {
    let scratch = Scratch::new()?;
    let path = CString::new(scratch.write("module.so", library)?.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string, and names a library that our compiler built.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
    if handle.is_null() {
        // SAFETY: after a failure, dlerror returns a C string.
        return Err(std::io::Error::other(
            unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy(),
        ));
    }
    Ok(handle as usize)
}
