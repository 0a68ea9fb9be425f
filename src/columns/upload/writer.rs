//! Streams bytes of any length to the device through one pinned slot.

use bytemuck::Pod;

use crate::Result;
use crate::columns::narrow::Narrowing;
use crate::device::{DeviceBuffer, SLOT_BYTES, Slot, Stream, bulk_copy, bulk_fill};

pub(in crate::columns) struct UploadWriter<'a, 'ring> {
    slot: &'a mut Slot<'ring>,
    stream: &'a Stream,
    target: &'a DeviceBuffer<u8>,
    /// Where in the target the slot's bytes go.
    start: usize,
    filled: usize,
}

impl<'a, 'ring> UploadWriter<'a, 'ring> {
    pub fn new(
        slot: &'a mut Slot<'ring>,
        stream: &'a Stream,
        target: &'a DeviceBuffer<u8>,
        start: usize,
    ) -> Self {
        Self {
            slot,
            stream,
            target,
            start,
            filled: 0,
        }
    }

    /// The slot's unfilled bytes: at least `min_bytes`.
    fn room(&mut self, min_bytes: usize) -> Result<&mut [u8]> {
        if SLOT_BYTES - self.filled < min_bytes {
            self.flush()?;
        }
        Ok(&mut self.slot.bytes()?[self.filled..])
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let room = self.room(1)?;
            let (now, later) = bytes.split_at(bytes.len().min(room.len()));
            bulk_copy(&mut room[..now.len()], now);
            self.filled += now.len();
            bytes = later;
        }
        Ok(())
    }

    /// Writes integers at another width. The position must be aligned for them.
    pub fn write_narrowed(&mut self, mut full: &[u8], narrowing: Narrowing) -> Result<()> {
        while !full.is_empty() {
            let room = self.room(narrowing.width)?;
            let count = (full.len() / narrowing.full_width).min(room.len() / narrowing.width);
            let (now, later) = full.split_at(count * narrowing.full_width);
            narrowing.narrow(now, &mut room[..count * narrowing.width]);
            self.filled += count * narrowing.width;
            full = later;
        }
        Ok(())
    }

    /// Writes computed numbers. The position must be aligned for them.
    pub fn write_each<T: Pod>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
    ) -> Result<()> {
        while items.len() > 0 {
            let room = self.room(size_of::<T>())?;
            let bytes = size_of::<T>() * items.len().min(room.len() / size_of::<T>());
            bulk_fill(&mut room[..bytes], |_, block| {
                let places = bytemuck::cast_slice_mut(block).iter_mut();
                places
                    .zip(&mut items)
                    .for_each(|(place, item)| *place = item);
            });
            self.filled += bytes;
        }
        Ok(())
    }

    /// Skips to the next multiple of `alignment`, which divides the start and the slot's size.
    /// Returns that place in the target.
    pub fn align(&mut self, alignment: usize) -> usize {
        self.filled = self.filled.next_multiple_of(alignment);
        self.start + self.filled
    }

    /// Queues the copy of all that was written, and returns where that ends in the target.
    pub fn flush(&mut self) -> Result<usize> {
        let end = self.start + self.filled;
        self.slot
            .upload(self.stream, self.target, self.start..end)?;
        (self.start, self.filled) = (end, 0);
        Ok(end)
    }
}
