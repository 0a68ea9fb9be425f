//! Device memory for a run's chunks, in few allocations: each one stalls the other uploads.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::device::{DeviceBuffer, Stream};

const MAX_SLAB_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(crate) struct Arena(Mutex<State>);

#[derive(Default)]
struct State {
    /// The slab being filled, and how much of it is taken.
    open: Option<(Arc<DeviceBuffer<u8>>, usize)>,
    total: usize,
}

impl Arena {
    /// A slab, and the offset of `bytes` bytes in it.
    pub(super) fn allocate(
        &self,
        stream: &Stream,
        bytes: usize,
    ) -> Result<(Arc<DeviceBuffer<u8>>, usize)> {
        let bytes = bytes.next_multiple_of(256);
        let mut state = self.0.lock();
        state.total += bytes;
        if let Some((slab, taken)) = &mut state.open
            && *taken + bytes <= slab.len()
        {
            *taken += bytes;
            return Ok((Arc::clone(slab), *taken - bytes));
        }
        // Slabs grow with the run, so that the unused part stays a small fraction of it.
        let slab_bytes = (state.total.next_power_of_two() / 16).min(MAX_SLAB_BYTES);
        if slab_bytes < 4 * bytes {
            drop(state);
            return Ok((Arc::new(stream.uninit(bytes)?), 0));
        }
        let slab = Arc::new(stream.uninit(slab_bytes)?);
        state.open = Some((Arc::clone(&slab), bytes));
        Ok((slab, 0))
    }
}
