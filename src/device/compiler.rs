//! hipRTC and NVRTC, which have one interface under two prefixes.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;
use parking_lot::Mutex;

use super::hip::install::CompilerLibraries;
use super::library::{self, function_table};
use super::{Program, Target, Vendor, cuda, exit, hip, nvrtc, search_path};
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

/// A vendor's run-time compiler.
pub(crate) struct Compiler {
    rtc: Rtc,
    binary_size: GetSize,
    binary: GetBytes,
}

pub(crate) struct Compiled {
    pub binary: Vec<u8>,
    pub log: String,
}

impl Compiler {
    /// The compiler for `target`, chosen once in a process.
    pub fn for_target(target: &Target) -> Result<&'static Self> {
        type Chosen = HashMap<(Vendor, String), Result<&'static Compiler>>;
        static CHOSEN: LazyLock<Mutex<Chosen>> = LazyLock::new(Mutex::default);
        let _running = exit::delay()?;
        let load = || {
            let compiler = match target.vendor {
                Vendor::Hip => Self::load_hiprtc(&target.arch),
                Vendor::Cuda => Self::load_nvrtc(&target.arch),
            };
            exit::close_before_library_teardown();
            Ok(&*Box::leak(Box::new(compiler?)))
        };
        let key = (target.vendor, target.arch.clone());
        CHOSEN.lock().entry(key).or_insert_with(load).clone()
    }

    fn load_hiprtc(arch: &str) -> Result<Self> {
        let CompilerLibraries { hiprtc, comgr } = CompilerLibraries::beside(&hip::runtime_path()?)?;
        let compiler = Self::resolve(Vendor::Hip, hiprtc)?;
        let list = AmdArchitectures::resolve(comgr, "")?;
        library::note_in_use(Vendor::Hip, list.amd_comgr_get_isa_count as *const ());
        let mut count = 0;
        // SAFETY: the output is a local.
        unsafe { (list.amd_comgr_get_isa_count)(&mut count) };
        let mut architectures = (0..count).filter_map(|index| {
            let mut name = null();
            // SAFETY: the index is in range, and on success the name is a static C string.
            let name = unsafe {
                ((list.amd_comgr_get_isa_name)(index, &mut name) == 0)
                    .then(|| CStr::from_ptr(name))?
            };
            Some(name.to_str().ok()?.split_once("--")?.1.to_owned())
        });
        // hipRTC kills the process when it is given a target that it does not know.
        if !architectures.any(|known| known == arch) {
            return Err(Error::Unavailable(format!(
                "the installed compiler does not know {arch}: install a release of ROCm that supports this GPU"
            )));
        }
        Ok(compiler)
    }

    fn load_nvrtc(arch: &str) -> Result<Self> {
        // Only the compile checks get here without a driver.
        let driver_version = cuda::driver_major_version().unwrap_or(13);
        let library = nvrtc::find(&search_path::folders(Vendor::Cuda), arch, driver_version)?;
        Self::resolve(Vendor::Cuda, library)
    }

    fn resolve(vendor: Vendor, library: &'static Library) -> Result<Self> {
        let (prefix, get_binary) = match vendor {
            Vendor::Hip => ("hiprtc", "GetCode"),
            Vendor::Cuda => ("nvrtc", "GetCUBIN"),
        };
        let rtc = Rtc::resolve(library, prefix)?;
        library::note_in_use(vendor, rtc.CompileProgram as *const ());
        // SAFETY: both vendors declare the two functions with these types.
        let (binary_size, binary) = unsafe {
            (
                library::function(library, prefix, &format!("{get_binary}Size"))?,
                library::function(library, prefix, get_binary)?,
            )
        };
        Ok(Self {
            rtc,
            binary_size,
            binary,
        })
    }

    /// What tells its file from that of any other compiler.
    pub(super) fn identity(&self) -> Option<impl std::fmt::Debug + use<>> {
        library::identity(self.rtc.CompileProgram as *const ())
    }

    /// The cache key of the binary that `compile` would return, if the compiler's file can be identified.
    pub(super) fn fingerprint(&self, program: &Program, target: &Target) -> Option<blake3::Hash> {
        let inputs = (
            self.identity()?,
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
            None => Err(Error::Compile(explain_failure(target.vendor, status, log))),
        }
    }
}

fn explain_failure(vendor: Vendor, status: Status, log: String) -> String {
    // hipRTC works in LLVM's temporary folder, and logs nothing if it cannot.
    let variables = ["TMPDIR", "TMP", "TEMP", "TEMPDIR"];
    let folder = variables.into_iter().find_map(std::env::var_os);
    let folder = folder.map_or("/tmp".into(), PathBuf::from);
    if vendor == Vendor::Hip
        && let Err(error) = tempfile::tempfile_in(&folder)
    {
        return format!(
            "hipRTC cannot write to its temporary folder, {} ({}): set TMPDIR to a writable folder",
            folder.display(),
            error.kind()
        );
    }
    if log.is_empty() {
        return format!("the compiler returned {status}");
    }
    log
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
