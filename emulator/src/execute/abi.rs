//! What a compiled module shares with the emulator. `include/runtime.h` declares the same layouts.

use std::cell::Cell;
use std::ffi::c_void;

#[repr(C)]
pub struct Descriptor {
    /// Copies the arguments that `kernelParams` points to into one record.
    pub pack: unsafe extern "C" fn(parameters: *const *const c_void, record: *mut c_void),
    /// Runs the kernel for one lane.
    pub run: unsafe extern "C" fn(record: *const c_void),
    pub record_bytes: usize,
    pub max_threads: u32,
    /// A loop on a volatile load cannot be paused, so such a module runs one block at a time.
    pub uses_volatile: bool,
}

/// The module's view of the lane that is running.
#[repr(C)]
pub struct Context {
    pub thread: Cell<[u32; 3]>,
    pub block: Cell<[u32; 3]>,
    pub block_size: Cell<[u32; 3]>,
    pub grid_size: Cell<[u32; 3]>,
    /// From the last meeting: a bit for each lane of the wave, or a count for the block.
    pub votes: Cell<u64>,
    /// From the last meeting: the word that each lane brought.
    pub words: Cell<*const Cell<u64>>,
    pub dynamic_shared: Cell<usize>,
    /// `None` between launches, when the module may be packing arguments.
    pub services: Cell<Option<&'static Services>>,
}

#[repr(C)]
pub struct Services {
    pub meet: extern "C" fn(meeting: u32, word: u64),
    pub poll: extern "C" fn(),
    pub declare_shared: extern "C" fn(start: usize, bytes: usize),
    pub may_access: extern "C" fn(start: usize, bytes: usize) -> bool,
    pub refuse_access: extern "C" fn(address: usize) -> !,
}

/// Each kind of meeting is one bit. The others are meetings of a wave.
pub const BARRIER: u32 = 1;
