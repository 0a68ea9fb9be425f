//! Radix sorts of plain structs by some of their fields.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::number::{Format, Sealed};
use super::permutation::{self, KeyField, KeyWord, PermutationKernels};
use super::request::{ClaimedBuffers, SortRequest};
use super::{Direction, InvalidSort, Number, Tuning, launch, radix_levels};
use crate::Result;

/// Names the fields that make up the key of a record `K`, most significant first.
///
/// The key is the encoded fields laid end to end. Bit 0 is the lowest bit of the last field.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::{Decomposer, RadixSort, Sort};
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Reading {
///     level: f32,
///     sensor: i32,
/// }
///
/// let key = Decomposer::<Reading>::new().field(|r| &r.sensor).field(|r| &r.level);
/// let mut readings = stream.upload(&[Reading { level: 0.5, sensor: 2 }, Reading { level: 9.0, sensor: -1 }])?;
/// RadixSort::by(key).sort_keys(&stream, &mut readings)?;
/// assert_eq!(stream.download(&readings)?[0].sensor, -1);
/// # Ok::<(), datafusion_gpu_sort::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Decomposer<K> {
    fields: Vec<Field>,
    _record: PhantomData<fn(K)>,
}

#[derive(Debug, Clone, Copy)]
struct Field {
    offset: usize,
    format: Format,
}

impl<K: Pod> Default for Decomposer<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Pod> Decomposer<K> {
    /// A key with no fields yet, under which all records tie.
    pub fn new() -> Self {
        Self {
            fields: Vec::new(),
            _record: PhantomData,
        }
    }

    /// Adds the field that `select` borrows, as less significant than those before it.
    #[must_use]
    pub fn field<T: Number>(self, select: impl FnOnce(&K) -> &T) -> Self {
        let record = K::zeroed();
        let field = std::ptr::from_ref(select(&record));
        self.field_at::<T>(field.addr().wrapping_sub((&raw const record).addr()))
    }

    /// Adds the `T` that starts `offset` bytes into the record. It need not be aligned.
    #[must_use]
    pub fn field_at<T: Number>(mut self, offset: usize) -> Self {
        self.fields.push(Field {
            offset,
            format: T::FORMAT,
        });
        self
    }

    /// The width of the key.
    pub fn bits(&self) -> u32 {
        self.fields.iter().map(|field| field.format.bits).sum()
    }

    pub(super) fn check(&self) -> Result<(), InvalidSort> {
        let is_outside = |field: &Field| {
            field.offset.saturating_add(field.format.bits as usize / 8) > size_of::<K>()
        };
        self.fields
            .iter()
            .position(is_outside)
            .map_or(Ok(()), |index| Err(InvalidSort::FieldOutside(index)))
    }

    /// The format of the record, if it is nothing but its one field.
    pub(super) fn as_number(&self) -> Option<Format> {
        match self.fields[..] {
            [Field { format, .. }] if format.bits as usize == 8 * size_of::<K>() => Some(format),
            _ => None,
        }
    }

    /// Sorts indices by each 64 bits of the key in turn, lowest first, and then gathers.
    pub(super) fn sort(
        &self,
        request: &mut SortRequest,
        bits: Range<u32>,
        direction: Direction,
        tuning: Option<Tuning>,
    ) -> Result<()> {
        permutation::with_unmoved_keys(request, |request, indices| {
            let (stream, len) = (request.stream, request.len as usize);
            let kernels = PermutationKernels::load(stream.device(), permutation::program())?;
            let mut words = stream.uninit::<u64>(len)?;
            let mut by_word =
                request.with_buffers(ClaimedBuffers::in_place(stream, &mut words)?, indices);
            let encoding = u64::FORMAT.encoding(Direction::Ascending);
            // An empty range still takes one round, which writes the indices.
            for begin in (bits.start..bits.end.max(bits.start + 1)).step_by(64) {
                let width = (bits.end - begin).min(64);
                let layout = self.word(begin..begin + width, direction);
                // SAFETY: the fields lie inside a record, and all three buffers hold `len` items.
                unsafe {
                    kernels.pack_key_word(
                        stream,
                        launch::blocks_for_items(stream, len),
                        request.keys.addresses.input,
                        size_of::<K>() as u64,
                        by_word.values.addresses.input.cast(),
                        len as u64,
                        layout,
                        by_word.keys.addresses.home.cast(),
                    )?;
                }
                radix_levels::sort(&mut by_word, encoding, 0..width, tuning)?;
                by_word.values.addresses.input = by_word.values.addresses.home;
            }
            Ok(())
        })
    }

    fn word(&self, bits: Range<u32>, direction: Direction) -> KeyWord {
        let mut word = KeyWord::zeroed();
        let mut begin = 0;
        for field in self.fields.iter().rev() {
            let end = begin + field.format.bits;
            if begin < bits.end && bits.start < end {
                word.fields[word.count as usize] = KeyField {
                    encoding: field.format.encoding(direction),
                    offset: field.offset as u64,
                    bytes: field.format.bits / 8,
                    shift: begin.wrapping_sub(bits.start).cast_signed(),
                };
                word.count += 1;
            }
            begin = end;
        }
        word
    }
}
