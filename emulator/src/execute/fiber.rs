//! Stacks, and switching between them.

use std::arch::naked_asm;
use std::cell::Cell;

use crate::error::fatal;
use crate::mapping::Mapping;

pub const STACK_BYTES: usize = 128 << 10;
const SAVED_REGISTERS: usize = 6;

/// Where a suspended fiber goes on: its stack pointer.
pub type Resume = usize;

pub struct Stack {
    _mapping: Mapping,
    top: usize,
}

impl Stack {
    pub fn new(serial: usize) -> Self {
        let mapping =
            Mapping::new(STACK_BYTES).unwrap_or_else(|| fatal("no memory for a lane's stack"));
        // Equal offsets would put the busy end of every stack in the same cache sets.
        let top = mapping.usable().end - serial * 7 % 64 * 64;
        Self {
            _mapping: mapping,
            top,
        }
    }

    /// Lays out the stack as if `switch` had suspended it just before `entry`.
    pub fn start(&mut self, entry: extern "C" fn() -> !) -> Resume {
        let return_address = self.top - 16;
        // SAFETY: the slot lies inside the stack, on which no fiber lives.
        unsafe { (return_address as *mut usize).write(entry as usize) };
        return_address - SAVED_REGISTERS * 8
    }
}

/// Suspends the running fiber into `save` and goes on with `to`.
///
/// # Safety
/// `to` comes from `Stack::start` or from an earlier switch, is used once, and its stack still lives.
#[unsafe(naked)]
pub unsafe extern "C" fn switch(save: &Cell<Resume>, to: Resume) {
    naked_asm!(
        "push rbp; push rbx; push r12; push r13; push r14; push r15",
        "mov [rdi], rsp",
        "mov rsp, rsi",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "ret",
    )
}
