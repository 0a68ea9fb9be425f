//! The emulator's C interface, with none of the safety that the product's device layer adds.

use std::ffi::{CString, c_char};

extern crate hip_emulator;

pub const UPLOAD: u32 = 1;
pub const DOWNLOAD: u32 = 2;

// Handles and addresses are integers here. A test that gets them wrong has a process of its own.
unsafe extern "C" {
    pub safe fn hipInit(flags: u32) -> i32;
    pub safe fn hipSetDevice(gpu: i32) -> i32;
    pub safe fn hipGetDevicePropertiesR0600(properties: &mut [u8; 1472], gpu: i32) -> i32;
    pub safe fn hipMalloc(address: &mut usize, bytes: usize) -> i32;
    pub safe fn hipFree(address: usize) -> i32;
    pub safe fn hipHostMalloc(address: &mut usize, bytes: usize, flags: u32) -> i32;
    pub safe fn hipMemcpyAsync(
        to: usize,
        from: usize,
        bytes: usize,
        kind: u32,
        stream: usize,
    ) -> i32;
    pub safe fn hipMemsetAsync(to: usize, byte: i32, bytes: usize, stream: usize) -> i32;
    pub safe fn hipStreamSynchronize(stream: usize) -> i32;
    pub safe fn hipStreamWaitEvent(stream: usize, event: usize, flags: u32) -> i32;
    pub safe fn hipEventRecord(event: usize, stream: usize) -> i32;
    pub safe fn hipEventElapsedTime(milliseconds: &mut f32, start: usize, stop: usize) -> i32;
    pub safe fn hipModuleLoadData(module: &mut usize, code: *const u8) -> i32;
    safe fn hipStreamCreateWithFlags(stream: &mut usize, flags: u32) -> i32;
    safe fn hipEventCreateWithFlags(event: &mut usize, flags: u32) -> i32;
    safe fn hipModuleGetFunction(function: &mut usize, module: usize, name: *const c_char) -> i32;
    safe fn hipModuleLaunchKernel(
        function: usize,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: usize,
        parameters: &[&usize; 1],
        extra: usize,
    ) -> i32;
    safe fn hiprtcCreateProgram(
        program: &mut usize,
        source: *const c_char,
        name: usize,
        count: i32,
        headers: usize,
        names: usize,
    ) -> i32;
    safe fn hiprtcCompileProgram(program: usize, count: i32, options: &[*const c_char; 1]) -> i32;
    safe fn hiprtcGetProgramLogSize(program: usize, bytes: &mut usize) -> i32;
    safe fn hiprtcGetProgramLog(program: usize, log: *mut u8) -> i32;
    safe fn hiprtcGetCodeSize(program: usize, bytes: &mut usize) -> i32;
    safe fn hiprtcGetCode(program: usize, code: *mut u8) -> i32;
    pub safe fn emulator_initialized() -> u64;
    pub safe fn emulator_device_bytes() -> u64;
    pub safe fn emulator_peak_device_bytes() -> u64;
    pub safe fn emulator_fail_call(nth: u64);
    pub safe fn emulator_fail_sticky(nth: u64);
    pub safe fn emulator_revive();
}

#[track_caller]
pub fn check(status: i32) {
    assert_eq!(status, 0);
}

#[track_caller]
fn output(call: impl FnOnce(&mut usize) -> i32) -> usize {
    let mut value = 0;
    check(call(&mut value));
    value
}

/// Also puts the thread on the GPU.
pub fn stream_on(gpu: i32) -> usize {
    check(hipSetDevice(gpu));
    output(|stream| hipStreamCreateWithFlags(stream, 1))
}

pub fn recorded_event(stream: usize) -> usize {
    let event = output(|event| hipEventCreateWithFlags(event, 0));
    check(hipEventRecord(event, stream));
    event
}

pub fn allocate(words: usize) -> usize {
    output(|address| hipMalloc(address, words * 4))
}

pub fn download(address: usize, words: usize, stream: usize) -> Vec<u32> {
    let mut host = vec![0; words];
    check(hipMemcpyAsync(
        host.as_mut_ptr() as usize,
        address,
        words * 4,
        DOWNLOAD,
        stream,
    ));
    host
}

pub fn arch(gpu: i32) -> String {
    let mut properties = [0; 1472];
    check(hipGetDevicePropertiesR0600(&mut properties, gpu));
    String::from_utf8_lossy(&properties[1160..])
        .trim_end_matches('\0')
        .to_owned()
}

/// The code object, or the log.
pub fn compile(source: &str, arch: &str) -> Result<Vec<u8>, String> {
    let source = CString::new(source).unwrap();
    let option = CString::new(format!("--offload-arch={arch}")).unwrap();
    let program = output(|program| hiprtcCreateProgram(program, source.as_ptr(), 0, 0, 0, 0));
    if hiprtcCompileProgram(program, 1, &[option.as_ptr()]) != 0 {
        let mut log = vec![0; output(|bytes| hiprtcGetProgramLogSize(program, bytes))];
        check(hiprtcGetProgramLog(program, log.as_mut_ptr()));
        return Err(String::from_utf8(log).unwrap());
    }
    let mut code = vec![0; output(|bytes| hiprtcGetCodeSize(program, bytes))];
    check(hiprtcGetCode(program, code.as_mut_ptr()));
    Ok(code)
}

pub const THREADS: u32 = 256;

/// A kernel of up to `THREADS` threads a block, on GPU 0. Its body sees `out` and `thread`.
pub struct Kernel {
    function: usize,
    pub stream: usize,
}

impl Kernel {
    pub fn new(declarations: &str, body: &str) -> Self {
        let stream = stream_on(0);
        let source = format!(
            "{declarations}\nextern \"C\" __global__ void __launch_bounds__({THREADS}, 2) probe(unsigned* out) {{
                const unsigned thread = threadIdx.x;
                {body}
            }}"
        );
        let code = compile(&source, &arch(0)).unwrap_or_else(|log| panic!("{log}"));
        let module = output(|module| hipModuleLoadData(module, code.as_ptr()));
        let function = output(|function| hipModuleGetFunction(function, module, c"probe".as_ptr()));
        Self { function, stream }
    }

    pub fn launch(&self, [x, y]: [u32; 2], threads: u32, shared_bytes: u32, out: usize) -> i32 {
        hipModuleLaunchKernel(
            self.function,
            x,
            y,
            1,
            threads,
            1,
            1,
            shared_bytes,
            self.stream,
            &[&out],
            0,
        )
    }

    /// Returns `out`, which starts as `words` zeros. There is a word of dynamic shared memory a thread.
    pub fn run(&self, blocks: u32, words: usize) -> Vec<u32> {
        let out = allocate(words);
        check(hipMemsetAsync(out, 0, words * 4, self.stream));
        check(self.launch([blocks, 1], THREADS, THREADS * 4, out));
        download(out, words, self.stream)
    }
}
