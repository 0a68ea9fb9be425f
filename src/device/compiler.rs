//! hipRTC and NVRTC, which have one interface under two prefixes.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use super::library::{self, function_table};
use super::{Program, Target, Vendor, cuda, exit, hip};
use crate::{Error, Result};

type Status = c_uint;
type Unit = *mut c_void;
type Texts = *const *const c_char;
type GetSize = unsafe extern "C" fn(Unit, *mut usize) -> Status;
type GetBytes = unsafe extern "C" fn(Unit, *mut c_char) -> Status;

function_table!(Rtc {
    CreateProgram(*mut Unit, *const c_char, *const c_char, c_int, Texts, Texts) -> Status;
    CompileProgram(Unit, c_int, Texts) -> Status;
    GetProgramLogSize(Unit, *mut usize) -> Status;
    GetProgramLog(Unit, *mut c_char) -> Status;
    DestroyProgram(*mut Unit) -> Status;
});

function_table!(AmdArchitectures {
    amd_comgr_get_isa_count(*mut usize) -> Status;
    amd_comgr_get_isa_name(usize, *mut *const c_char) -> Status;
});

function_table!(NvidiaArchitectures {
    nvrtcGetNumSupportedArchs(*mut c_int) -> Status;
    nvrtcGetSupportedArchs(*mut c_int) -> Status;
});

/// A vendor's run-time compiler.
pub(crate) struct Compiler {
    rtc: Rtc,
    binary_size: GetSize,
    binary: GetBytes,
    architectures: Vec<String>,
}

pub(crate) struct Compiled {
    pub binary: Vec<u8>,
    pub log: String,
}

impl Compiler {
    /// The compiler for `target`, loaded once in a process.
    pub fn for_target(target: &Target) -> Result<&'static Self> {
        static COMPILERS: [OnceLock<Result<Compiler>>; 2] = [const { OnceLock::new() }; 2];
        let _running = exit::delay()?;
        let (load, product): (fn() -> Result<Self>, _) = match target.vendor {
            Vendor::Hip => (Self::load_hiprtc, "ROCm"),
            Vendor::Cuda => (Self::load_nvrtc, "NVRTC"),
        };
        let compiler = COMPILERS[target.vendor as usize]
            .get_or_init(load)
            .as_ref()
            .map_err(Clone::clone)?;
        // hipRTC kills the process when it is given a target that it does not know.
        if !compiler.architectures.contains(&target.arch) {
            return Err(Error::Unavailable(format!(
                "the installed compiler does not know {}: install a release of {product} that supports this GPU",
                target.arch
            )));
        }
        Ok(compiler)
    }

    fn load_hiprtc() -> Result<Self> {
        let library = library::open(Vendor::Hip, "hiprtc", &[7, 6], hip::REMEDY)?;
        let comgr = library::open(Vendor::Hip, "amd_comgr", &[3, 2], hip::REMEDY)?;
        let list = AmdArchitectures::resolve(comgr, "")?;
        let mut count = 0;
        // SAFETY: the output is a local.
        unsafe { (list.amd_comgr_get_isa_count)(&mut count) };
        let architectures = (0..count).filter_map(|index| {
            let mut name = null();
            // SAFETY: the index is in range, and on success the name is a static C string.
            let name = unsafe {
                ((list.amd_comgr_get_isa_name)(index, &mut name) == 0)
                    .then(|| CStr::from_ptr(name))?
            };
            Some(name.to_str().ok()?.split_once("--")?.1.to_owned())
        });
        Self::resolve(library, "hiprtc", "GetCode", architectures.collect())
    }

    fn load_nvrtc() -> Result<Self> {
        // A driver cannot run code from a compiler of a later major version.
        let newest = cuda::driver_major_version().unwrap_or(13);
        let versions: Vec<_> = (12..=newest).rev().collect();
        let remedy = format!("install NVRTC from CUDA {newest}, or set CUDA_PATH to where it is");
        let library = library::open(Vendor::Cuda, "nvrtc", &versions, &remedy)?;
        let list = NvidiaArchitectures::resolve(library, "")?;
        let mut count = 0;
        // SAFETY: the first call says how many numbers the second writes.
        let numbers = unsafe {
            (list.nvrtcGetNumSupportedArchs)(&mut count);
            let mut numbers = vec![0; count as usize];
            (list.nvrtcGetSupportedArchs)(numbers.as_mut_ptr());
            numbers
        };
        let architectures = numbers.iter().map(|number| format!("sm_{number}"));
        Self::resolve(library, "nvrtc", "GetCUBIN", architectures.collect())
    }

    fn resolve(
        library: &'static Library,
        prefix: &str,
        get_binary: &str,
        architectures: Vec<String>,
    ) -> Result<Self> {
        exit::close_before_library_teardown();
        // SAFETY: both vendors declare the two functions with these types.
        let (binary_size, binary) = unsafe {
            (
                library::function(library, prefix, &format!("{get_binary}Size"))?,
                library::function(library, prefix, get_binary)?,
            )
        };
        Ok(Self {
            rtc: Rtc::resolve(library, prefix)?,
            binary_size,
            binary,
            architectures,
        })
    }

    /// The cache key of the binary that `compile` would return, if the compiler's file can be identified.
    pub(super) fn fingerprint(&self, program: &Program, target: &Target) -> Option<blake3::Hash> {
        let compiler = library::identity(self.rtc.CompileProgram as *const ())?;
        let inputs = (
            compiler,
            options(program, target),
            program.source(),
            program.headers(),
        );
        Some(blake3::hash(format!("{inputs:?}").as_bytes()))
    }

    pub fn compile(
        &self,
        program: &Program,
        target: &Target,
        extra_options: &[&str],
    ) -> Result<Compiled> {
        let (paths, texts): (Vec<_>, Vec<_>) = program.headers().into_iter().unzip();
        let (paths, texts) = (CStrings::new(paths)?, CStrings::new(texts)?);
        let source = CStrings::new([program.source().as_str()])?;
        let options = options(program, target);
        let options = CStrings::new(
            options
                .iter()
                .map(String::as_str)
                .chain(extra_options.iter().copied()),
        )?;

        let _running = exit::delay()?;
        let mut unit = null_mut();
        // SAFETY: every list has the length given and outlives the unit, which is destroyed last.
        let (status, log, binary) = unsafe {
            let name = c"program.hip".as_ptr();
            let status = (self.rtc.CreateProgram)(
                &mut unit,
                source.pointers[0],
                name,
                paths.len(),
                texts.as_ptr(),
                paths.as_ptr(),
            );
            if status != 0 {
                return Err(Error::Compile(format!(
                    "the compiler refused the source ({status})"
                )));
            }
            let status = (self.rtc.CompileProgram)(unit, options.len(), options.as_ptr());
            let log = read(unit, self.rtc.GetProgramLogSize, self.rtc.GetProgramLog);
            let binary = (status == 0).then(|| read(unit, self.binary_size, self.binary));
            (self.rtc.DestroyProgram)(&mut unit);
            (
                status,
                library::text(&log.unwrap_or_default()),
                binary.flatten(),
            )
        };
        exit::close_before_library_teardown();
        match binary {
            Some(binary) => Ok(Compiled { binary, log }),
            None if log.is_empty() => {
                Err(Error::Compile(format!("the compiler returned {status}")))
            }
            None => Err(Error::Compile(log)),
        }
    }
}

fn options(program: &Program, target: &Target) -> Vec<String> {
    let mut options = match target.vendor {
        Vendor::Hip => vec![format!("--offload-arch={}", target.arch), "-O3".into()],
        Vendor::Cuda => vec![format!("--gpu-architecture={}", target.arch)],
    };
    options.extend(["-std=c++17".into(), format!("-DWAVE={}", target.wave)]);
    options.extend_from_slice(program.defines());
    options
}

/// # Safety
/// `unit` must be live, and `get_size` must give the length that `get_bytes` writes.
unsafe fn read(unit: Unit, get_size: GetSize, get_bytes: GetBytes) -> Option<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the caller's promise. One more byte holds a NUL that some versions do not count.
    unsafe {
        (get_size(unit, &mut size) == 0 && size > 0).then_some(())?;
        let mut bytes = vec![0u8; size + 1];
        (get_bytes(unit, bytes.as_mut_ptr().cast()) == 0).then_some(bytes)
    }
}

/// A C array of C strings.
struct CStrings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let strings: Result<Vec<_>, _> = texts.into_iter().map(CString::new).collect();
        let strings =
            strings.map_err(|_| Error::Compile("the source holds a NUL character".into()))?;
        Ok(Self {
            pointers: strings.iter().map(|text| text.as_ptr()).collect(),
            _strings: strings,
        })
    }

    fn len(&self) -> c_int {
        self.pointers.len() as c_int
    }

    fn as_ptr(&self) -> Texts {
        if self.pointers.is_empty() {
            null()
        } else {
            self.pointers.as_ptr()
        }
    }
}
