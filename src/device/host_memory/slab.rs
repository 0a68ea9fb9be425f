//! Host memory for output, in slabs. They lie end to end on huge pages, and a page is
//! freed when the last batch on it drops.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{Buffer, MutableBuffer};
use bytes::Bytes;

use super::pages::{HUGE_PAGE, MAPPING_BYTES, Mapping, Page};
use crate::Result;

/// Hands out the slabs of one download, in order.
#[derive(Default)]
pub(crate) struct Slabs {
    sizes: std::vec::IntoIter<usize>,
    is_short_lived: bool,
    /// The page that the last slab ended on, and the part of its mapping that is still free.
    open: Option<(Arc<Page>, Range<usize>)>,
}

impl Slabs {
    pub fn new(sizes: Vec<usize>, is_short_lived: bool) -> Self {
        Self {
            sizes: sizes.into_iter(),
            is_short_lived,
            open: None,
        }
    }

    pub fn next(&mut self) -> Result<Slab> {
        let len = self.sizes.next().unwrap_or(0);
        let (page, free) = match self.open.take() {
            Some(open) => open,
            None => {
                let totals = self.sizes.as_slice().iter().scan(len, |total, size| {
                    *total += size;
                    Some(*total)
                });
                let fill = totals
                    .take_while(|total| *total <= MAPPING_BYTES)
                    .last()
                    .unwrap_or(len);
                if fill < HUGE_PAGE / 2 {
                    return Ok(Slab::Small(MutableBuffer::from_len_zeroed(len)));
                }
                (
                    Arc::new(Page {
                        mapping: Mapping::new(fill, self.is_short_lived)?,
                        offset: 0,
                    }),
                    0..fill,
                )
            }
        };
        let range = free.start..free.start + len;
        let later = (page.offset + HUGE_PAGE..range.end).step_by(HUGE_PAGE);
        let later = later.map(|offset| {
            Arc::new(Page {
                mapping: Arc::clone(&page.mapping),
                offset,
            })
        });
        let first = (range.start < page.offset + HUGE_PAGE).then(|| Arc::clone(&page));
        let pages: Vec<_> = first.into_iter().chain(later).collect();
        let mapping = Arc::clone(&page.mapping);
        if range.end < free.end {
            self.open = Some((pages.last().cloned().unwrap_or(page), range.end..free.end));
        }
        Ok(Slab::Mapped(Mapped {
            mapping,
            range,
            _pages: pages,
        }))
    }
}

/// The host memory that one part of the output is downloaded into.
pub(crate) enum Slab {
    Small(MutableBuffer),
    Mapped(Mapped),
}

pub(crate) struct Mapped {
    mapping: Arc<Mapping>,
    range: Range<usize>,
    _pages: Vec<Arc<Page>>,
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range is mapped, it is this slab's alone, and its pages are held.
        unsafe {
            std::slice::from_raw_parts(self.mapping.start().add(self.range.start), self.range.len())
        }
    }
}

impl Slab {
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small(buffer) => buffer,
            // SAFETY: as for `as_ref`, and the slab is borrowed mutably.
            Self::Mapped(slab) => unsafe {
                std::slice::from_raw_parts_mut(
                    slab.mapping.start().add(slab.range.start),
                    slab.range.len(),
                )
            },
        }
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
            Self::Mapped(slab) => Bytes::from_owner(slab),
        }
    }
}

/// Faults in the huge pages that start in `bytes`. They are then in this core's cache.
pub(crate) fn touch(bytes: &mut [u8]) {
    let first_page = bytes.as_ptr().align_offset(HUGE_PAGE);
    bytes
        .iter_mut()
        .skip(first_page)
        .step_by(HUGE_PAGE)
        .for_each(|byte| *byte = 1);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_keep_their_bytes_while_their_neighbours_are_freed_and_reused() {
        let sizes = [
            HUGE_PAGE,
            64,
            0,
            3 << 20,
            HUGE_PAGE - 64,
            MAPPING_BYTES + 64,
            640,
        ]
        .repeat(3);
        let mut kept = Vec::new();
        for round in 0..4 {
            let mut slabs = Slabs::new(sizes.clone(), true);
            for (index, size) in sizes.iter().enumerate() {
                let (mut slab, byte) = (slabs.next().unwrap(), (round * 50 + index) as u8);
                slab.bytes_mut().fill(byte);
                if index % 4 == round {
                    kept.push((slab.freeze(), vec![byte; *size]));
                }
            }
        }
        assert!(kept.iter().all(|(slab, expected)| slab == expected));
    }
}
