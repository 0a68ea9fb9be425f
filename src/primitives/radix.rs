//! The radix sort's settings.

use std::ops::Range;

use bytemuck::Pod;

use super::request::SortRequest;
use super::sort::Algorithm;
use super::{
    Decomposer, Direction, InvalidSort, Number, Segments, Sort, Tuning, permutation, radix_levels,
};
use crate::Result;
use crate::device::{DeviceBuffer, Stream};

/// Sorts numbers in place, least first.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::{Direction, is_sorted, sort};
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// let mut numbers = stream.upload(&[3i16, -1, 2])?;
/// sort(&stream, &mut numbers)?;
/// assert!(is_sorted(&stream, &numbers, Direction::Ascending)?);
/// # Ok::<(), datafusion_gpu_sort::Error>(())
/// ```
pub fn sort<K: Number>(stream: &Stream, keys: &mut DeviceBuffer<K>) -> Result<()> {
    RadixSort::new().sort_keys(stream, keys)
}

/// A stable radix sort of numbers or records, which [`Sort`] runs. It is the fastest sort here.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::{RadixSort, Sort};
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// let keys = stream.upload(&[0x21u32, 0x12, 0x11])?;
/// let mut by_low_digit = stream.zeroed(3)?;
/// RadixSort::new().bits(0..4).sort_keys(&stream, (&keys, &mut by_low_digit))?;
/// assert_eq!(stream.download(&by_low_digit)?, [0x21, 0x11, 0x12]);
/// # Ok::<(), datafusion_gpu_sort::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct RadixSort<'a, K> {
    key: Decomposer<K>,
    bits: Range<u32>,
    direction: Direction,
    segments: Option<&'a Segments>,
    tuning: Option<Tuning>,
}

impl<K: Number> Default for RadixSort<'_, K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Number> RadixSort<'_, K> {
    /// An ascending sort of a whole buffer of numbers, by all their bits.
    pub fn new() -> Self {
        Self::by(Decomposer::new().field_at::<K>(0))
    }
}

impl<'a, K: Pod> RadixSort<'a, K> {
    /// An ascending sort of a whole buffer of records, by all the bits of `key`.
    pub fn by(key: Decomposer<K>) -> Self {
        Self {
            bits: 0..key.bits(),
            key,
            direction: Direction::Ascending,
            segments: None,
            tuning: None,
        }
    }

    /// Compares only these bits, of the key as an unsigned integer of the same order: a signed
    /// number has its sign bit inverted, and a negative float its other bits too.
    pub fn bits(self, bits: Range<u32>) -> Self {
        Self { bits, ..self }
    }

    /// Sets the direction.
    pub fn direction(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    /// Sorts each segment by itself, and leaves the rest of the output untouched.
    pub fn segments(self, segments: &'a Segments) -> Self {
        Self {
            segments: Some(segments),
            ..self
        }
    }

    /// Uses these kernel shapes, and not the built-in table's.
    pub fn tuning(self, tuning: Tuning) -> Self {
        Self {
            tuning: Some(tuning),
            ..self
        }
    }
}

impl<K: Pod> Sort<K> for RadixSort<'_, K> {}

impl<K: Pod> Algorithm<K> for RadixSort<'_, K> {
    fn segments_to_sort(&self) -> Option<&Segments> {
        self.segments
    }

    fn check(&self, stream: &Stream) -> Result<()> {
        self.key.check()?;
        let key_bits = self.key.bits();
        if self.bits.start > self.bits.end || self.bits.end > key_bits {
            return Err(InvalidSort::BitRange {
                bits: self.bits.clone(),
                key_bits,
            }
            .into());
        }
        self.tuning.map_or(Ok(()), |tuning| tuning.check(stream))
    }

    fn run(&self, request: &mut SortRequest) -> Result<()> {
        let bits = self.bits.clone();
        match self.key.as_number() {
            Some(format) => permutation::with_any_values(request, |request| {
                radix_levels::sort(request, format.encoding(self.direction), bits, self.tuning)
            }),
            None => self.key.sort(request, bits, self.direction, self.tuning),
        }
    }
}
