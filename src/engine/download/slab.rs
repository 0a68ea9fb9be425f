//! Host memory for a piece of output.

use arrow::buffer::{Buffer, MutableBuffer};
use bytes::Bytes;
use memmap2::{Advice, MmapMut};

use crate::{Error, Result};

pub(super) const HUGE_PAGE: usize = 2 << 20;

/// Faulting in 4 KiB pages would halve the speed of a download, so large slabs ask for huge ones.
pub(super) enum Slab {
    Small(MutableBuffer),
    Mapped {
        map: MmapMut,
        start: usize,
        len: usize,
    },
}

impl Slab {
    pub fn new(len: usize) -> Result<Self> {
        if len < HUGE_PAGE / 2 {
            return Ok(Self::Small(MutableBuffer::from_len_zeroed(len)));
        }
        let whole_pages = len.next_multiple_of(HUGE_PAGE);
        let map = MmapMut::map_anon(whole_pages + HUGE_PAGE)
            .map_err(|error| Error::HostMemory(error.to_string()))?;
        let start = map.as_ptr().align_offset(HUGE_PAGE);
        // A last huge page that would be mostly waste is left as small ones.
        let huge_bytes = if whole_pages - len <= len / 7 {
            whole_pages
        } else {
            whole_pages - HUGE_PAGE
        };
        // Without huge pages the slab is only slower.
        map.advise_range(Advice::HugePage, start, huge_bytes).ok();
        Ok(Self::Mapped { map, start, len })
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small(buffer) => buffer,
            Self::Mapped { map, start, len } => &mut map[*start..][..*len],
        }
    }

    /// Has the system provide the pages now, while the device is busy.
    pub fn touch(&mut self) {
        self.bytes_mut()
            .iter_mut()
            .step_by(HUGE_PAGE)
            .for_each(|byte| *byte = 1);
    }

    /// Buffers made from slices of the result each count for their own length only.
    pub fn freeze(self) -> Bytes {
        struct Owner(Buffer);
        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        match self {
            Self::Small(buffer) => Bytes::from_owner(Owner(buffer.into())),
            Self::Mapped { map, start, len } => Bytes::from_owner(map).slice(start..start + len),
        }
    }
}
