//! An emulated AMD GPU: a library that answers HIP and hipRTC calls and runs the kernels on the CPU.
//!
//! `api` is the C interface. It keeps its books in the one `machine`, whose `streams` hold work back
//! until somebody waits for it. `compiler` builds kernel source with the system's C++ compiler, and
//! `execute` runs the result with a fiber for each lane.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("the emulator runs on x86-64 Linux only");

mod api;
mod arch;
mod compiler;
mod error;
mod execute;
mod machine;
mod mapping;
mod memory;
mod module;
mod scratch;
mod settings;
mod streams;
