//! Bitmaps over sorted positions, and the list of the positions that they mark.

use super::kernels::order_kernels;
use crate::Result;
use crate::columns::{BLOCK, blocks_for, thread_each};
use crate::device::{Blocks, DeviceBuffer, DevicePtr, Stream, kernel_struct};
use crate::primitives::exclusive_scan;

/// A thread for each of `rows` positions, and for one past them.
pub(in crate::engine) fn bitmap_threads(rows: usize) -> Blocks {
    thread_each(rows + 1)
}

/// A clear bitmap with a bit for every thread of those blocks.
pub(in crate::engine) fn bitmap(stream: &Stream, rows: usize) -> Result<DeviceBuffer<u32>> {
    stream.zeroed(blocks_for(rows + 1) * BLOCK / 32)
}

pub(in crate::engine) struct Marks {
    bits: DeviceBuffer<u32>,
    counts_before: DeviceBuffer<u32>,
    pub positions: DeviceBuffer<u32>,
}

kernel_struct! {
    pub(in crate::engine) struct MarksView as "Marks" {
        bits: DevicePtr<u32>,
        counts_before: DevicePtr<u32>,
        positions: DevicePtr<u32>,
    }
}

impl Marks {
    /// Lists the set bits. It waits for the stream, to learn how many there are.
    pub fn new(stream: &Stream, bits: DeviceBuffer<u32>) -> Result<Self> {
        let (kernels, blocks) = (order_kernels(stream)?, thread_each(bits.len()));
        let (source, words) = (bits.read_on(stream)?, bits.len() as u64);
        let mut counts_before = stream.uninit::<u32>(bits.len())?;
        let counts = counts_before.write_on(stream)?;
        // SAFETY: both buffers have `words` items.
        unsafe { kernels.count_marks(stream, blocks, source, words, counts) }?;
        let count = stream.download(&exclusive_scan(stream, &mut counts_before)?)?[0];
        let mut positions = stream.uninit::<u32>(count as usize)?;
        let listed = positions.write_on(stream)?;
        // SAFETY: there is a position for every set bit.
        unsafe { kernels.list_marks(stream, blocks, source, words, counts, listed) }?;
        Ok(Self {
            bits,
            counts_before,
            positions,
        })
    }

    pub fn view(&self, stream: &Stream) -> Result<MarksView> {
        Ok(MarksView {
            bits: self.bits.read_on(stream)?,
            counts_before: self.counts_before.read_on(stream)?,
            positions: self.positions.read_on(stream)?,
        })
    }
}
