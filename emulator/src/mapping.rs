//! Memory with unmapped pages on either side, so that an overrun faults.

use std::ops::Range;

/// What memory holds before its first write.
pub const GARBAGE: u8 = 0xCD;

const PAGE: usize = 4096;
pub const GUARD: usize = 1 << 20;

pub struct Mapping {
    usable: Range<usize>,
}

impl Mapping {
    pub fn new(bytes: usize) -> Option<Self> {
        let bytes = bytes.checked_next_multiple_of(PAGE)?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let guarded = bytes.checked_add(2 * GUARD)?;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let base =
            unsafe { libc::mmap(std::ptr::null_mut(), guarded, libc::PROT_NONE, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return None;
        }
        let start = base as usize + GUARD;
        let mapping = Self {
            usable: start..start + bytes,
        };
        // SAFETY: the pages lie inside the new mapping.
        let status =
            unsafe { libc::mprotect(start as _, bytes, libc::PROT_READ | libc::PROT_WRITE) };
        (status == 0).then_some(mapping)
    }

    pub fn usable(&self) -> Range<usize> {
        self.usable.clone()
    }

    /// Places `bytes` as close to the guard behind them as their alignment allows.
    pub fn tail(&self, bytes: usize, alignment: usize) -> Range<usize> {
        let start = self.usable.end - bytes.next_multiple_of(alignment);
        start..start + bytes
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped.
        unsafe {
            libc::munmap(
                (self.usable.start - GUARD) as _,
                self.usable.len() + 2 * GUARD,
            )
        };
    }
}

/// # Safety
/// The addresses are mapped, and nothing else uses them while the slice lives.
pub unsafe fn bytes_at<'a>(addresses: Range<usize>) -> &'a mut [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(addresses.start as *mut u8, addresses.len()) }
}
