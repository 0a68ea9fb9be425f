//! hipRTC, and the part of comgr that lists the architectures which it knows.

use std::ffi::{CStr, c_char};

use super::{Out, Status};
use crate::arch;
use crate::compiler::{self, Source};

const INVALID_ARGUMENT: Status = 2;
const COMPILATION_FAILED: Status = 6;

struct Program {
    source: Source,
    log: String,
    code: Vec<u8>,
}

/// # Safety
/// `pointer` is a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }
        .to_string_lossy()
        .into_owned()
}

/// # Safety
/// `pointers` holds `count` C strings.
unsafe fn texts(pointers: *const *const c_char, count: i32) -> Vec<String> {
    // SAFETY: the caller's promise.
    (0..count as isize)
        .map(|index| unsafe { text(*pointers.offset(index)) })
        .collect()
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcVersion(major: Out<i32>, minor: Out<i32>) -> Status {
    major.write(9);
    minor.write(0);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcCreateProgram(
    program: Out<Box<Program>>,
    source: *const c_char,
    name: *const c_char,
    header_count: i32,
    headers: *const *const c_char,
    header_names: *const *const c_char,
) -> Status {
    // SAFETY: the caller passes C strings, of which only the name may be null.
    let source = unsafe {
        Source {
            name: if name.is_null() {
                "program".to_owned()
            } else {
                text(name)
            },
            text: text(source),
            headers: texts(header_names, header_count)
                .into_iter()
                .zip(texts(headers, header_count))
                .collect(),
        }
    };
    program.write(Box::new(Program {
        source,
        log: String::new(),
        code: Vec::new(),
    }));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcCompileProgram(
    program: &mut Program,
    count: i32,
    options: *const *const c_char,
) -> Status {
    // SAFETY: the caller passes `count` C strings.
    match compiler::compile(&program.source, &unsafe { texts(options, count) }) {
        Ok(code) => {
            program.code = code;
            0
        }
        Err(error) => {
            program.log = format!("{error}\0");
            COMPILATION_FAILED
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetProgramLogSize(program: &Program, bytes: Out<usize>) -> Status {
    bytes.write(program.log.len());
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcGetProgramLog(program: &Program, log: *mut u8) -> Status {
    // SAFETY: the caller's buffer has the size that it asked for.
    unsafe { log.copy_from(program.log.as_ptr(), program.log.len()) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetCodeSize(program: &Program, bytes: Out<usize>) -> Status {
    bytes.write(program.code.len());
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcGetCode(program: &Program, code: *mut u8) -> Status {
    // SAFETY: the caller's buffer has the size that it asked for.
    unsafe { code.copy_from(program.code.as_ptr(), program.code.len()) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcDestroyProgram(program: &mut Option<Box<Program>>) -> Status {
    *program = None;
    0
}

#[unsafe(no_mangle)]
extern "C" fn amd_comgr_get_isa_count(count: Out<usize>) -> Status {
    count.write(arch::KNOWN.len());
    0
}

#[unsafe(no_mangle)]
extern "C" fn amd_comgr_get_isa_name(index: usize, name: Out<*const c_char>) -> Status {
    let Some(isa) = arch::KNOWN.get(index) else {
        return INVALID_ARGUMENT;
    };
    name.write(isa.as_ptr());
    0
}
