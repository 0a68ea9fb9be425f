//! The arguments that a sort refuses.

use std::ops::Range;

/// The most items in a buffer that is sorted, and the most segments. Kernels count in 32 bits.
pub const MAX_ITEMS: usize = 4_000_000_000;

/// Why a sort's arguments were refused, inside [`Error::InvalidSort`](crate::Error::InvalidSort).
///
/// A buffer of another device gives [`Error::WrongDevice`](crate::Error::WrongDevice), and a
/// comparator that does not compile [`Error::Compile`](crate::Error::Compile).
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidSort {
    /// Two buffers that go together differ in length.
    #[error("a buffer has {found} items, and one that goes with it has {expected}")]
    UnequalLengths {
        /// The length of the first buffer.
        expected: usize,
        /// The length of the other.
        found: usize,
    },
    /// There are more than [`MAX_ITEMS`] items or segments.
    #[error("{0} items are more than the limit of {MAX_ITEMS}")]
    TooManyItems(usize),
    /// The bit range runs backwards, or past the key.
    #[error("the bits {bits:?} are no range within a key of {key_bits} bits")]
    BitRange {
        /// The range that was asked for.
        bits: Range<u32>,
        /// The width of the key.
        key_bits: u32,
    },
    /// A double buffer's selector is neither 0 nor 1.
    #[error("a double buffer's selector is 0 or 1, not {0}")]
    Selector(usize),
    /// The segment of this index ends before it begins, or past [`MAX_ITEMS`].
    #[error("segment {0} ends before it begins, or past the limit of {MAX_ITEMS} items")]
    MalformedSegment(usize),
    /// The segment of this index begins inside another.
    #[error("segment {0} overlaps another")]
    OverlappingSegment(usize),
    /// A segment ends past the buffer.
    #[error("a segment ends at {end}, in a buffer of {len} items")]
    SegmentOutside {
        /// The greatest end offset.
        end: usize,
        /// The length of the buffer.
        len: usize,
    },
    /// The decomposer's field of this index does not lie inside the record.
    #[error("field {0} of the decomposer lies outside the record")]
    FieldOutside(usize),
    /// A warp or block shape that the GPU cannot run. The text says what is allowed.
    #[error("{0}")]
    Shape(String),
}

impl InvalidSort {
    pub(crate) fn check_lengths(expected: usize, found: usize) -> Result<(), Self> {
        if expected != found {
            return Err(Self::UnequalLengths { expected, found });
        }
        Ok(())
    }

    pub(crate) fn check_count(items: usize) -> Result<u32, Self> {
        if items > MAX_ITEMS {
            return Err(Self::TooManyItems(items));
        }
        Ok(items as u32)
    }
}
