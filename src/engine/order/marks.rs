//! Bitmaps over sorted positions, and the list of the positions that they mark.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Stream};
use crate::engine::launch::{BLOCK, ORDER, blocks_for, launch};
use crate::primitives::exclusive_scan;

/// The blocks that cover `rows` positions and one past them.
pub(super) fn bitmap_blocks(rows: usize) -> usize {
    blocks_for(rows + 1)
}

/// A clear bitmap with a bit for every thread of those blocks.
pub(super) fn bitmap(stream: &Stream, rows: usize) -> Result<DeviceBuffer<u32>> {
    stream.zeroed(bitmap_blocks(rows) * BLOCK / 32)
}

pub(super) struct Marks {
    bits: DeviceBuffer<u32>,
    counts_before: DeviceBuffer<u32>,
    pub positions: DeviceBuffer<u32>,
}

/// `Marks` in `kernels/arrow/bitmap.h`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct MarksView([DevicePtr<u32>; 3]);

impl Marks {
    /// Lists the set bits. It waits for the stream, to learn how many there are.
    pub fn new(stream: &Stream, bits: DeviceBuffer<u32>) -> Result<Self> {
        let (source, words, blocks) = (
            bits.read_on(stream)?,
            bits.len() as u64,
            blocks_for(bits.len()),
        );
        let mut counts_before = stream.uninit::<u32>(bits.len())?;
        // SAFETY: both buffers have `words` items.
        unsafe {
            launch(
                stream,
                ORDER,
                "count_marks",
                blocks,
                &[&source, &words, &counts_before.write_on(stream)?],
            )
        }?;
        let count = stream.download(&exclusive_scan(stream, &mut counts_before)?)?[0];
        let mut positions = stream.uninit::<u32>(count as usize)?;
        let (counts, listed) = (counts_before.read_on(stream)?, positions.write_on(stream)?);
        // SAFETY: there is a position for every set bit.
        unsafe {
            launch(
                stream,
                ORDER,
                "list_marks",
                blocks,
                &[&source, &words, &counts, &listed],
            )
        }?;
        Ok(Self {
            bits,
            counts_before,
            positions,
        })
    }

    pub fn view(&self, stream: &Stream) -> Result<MarksView> {
        Ok(MarksView([
            self.bits.read_on(stream)?,
            self.counts_before.read_on(stream)?,
            self.positions.read_on(stream)?,
        ]))
    }
}
