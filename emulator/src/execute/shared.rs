//! The shared memory of the running block. All blocks use the same addresses, so one that is set
//! aside takes a copy along.

use std::ops::Range;

use super::Running;
use crate::arch::SHARED_BYTES;
use crate::mapping::{GARBAGE, bytes_at};

pub type Saved = Vec<(Range<usize>, Vec<u8>)>;

#[derive(Default)]
pub struct SharedMemory {
    variables: Vec<Range<usize>>,
}

impl SharedMemory {
    /// Fills a variable with garbage when the first lane of a block reaches it.
    pub fn declare(&mut self, variable: Range<usize>) -> Result<(), String> {
        if self.variables.contains(&variable) {
            return Ok(());
        }
        // SAFETY: this is a variable of the module or the launch's shared bytes, and other lanes are suspended.
        unsafe { bytes_at(variable.clone()) }.fill(GARBAGE);
        self.variables.push(variable);
        match self.variables.iter().map(Range::len).sum() {
            ..=SHARED_BYTES => Ok(()),
            bytes => Err(format!(
                "{bytes} bytes of shared memory are more than {SHARED_BYTES}"
            )),
        }
    }

    pub fn variables(&self) -> impl Iterator<Item = &Range<usize>> {
        self.variables.iter()
    }

    pub fn clear(&mut self) {
        self.variables.clear();
    }

    pub fn save(&mut self) -> Saved {
        // SAFETY: as in `declare`.
        self.variables
            .drain(..)
            .map(|variable| (variable.clone(), unsafe { bytes_at(variable) }.to_vec()))
            .collect()
    }

    pub fn restore(&mut self, saved: Saved) {
        for (variable, contents) in saved {
            // SAFETY: as in `declare`.
            unsafe { bytes_at(variable.clone()) }.copy_from_slice(&contents);
            self.variables.push(variable);
        }
    }
}

pub extern "C" fn declare_shared(start: usize, bytes: usize) {
    let running = Running::current();
    if let Err(reason) = running.shared.borrow_mut().declare(start..start + bytes) {
        running.fault(reason);
    }
}
