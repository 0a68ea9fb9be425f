//! One column of a chunk, in the form that it has on the device.

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::{BooleanBuffer, Buffer};
use bytemuck::{Pod, Zeroable};

use super::Writer;
use super::text::Texts;
use crate::device::DevicePtr;
use crate::engine::narrow::{Bounds, Narrowing};
use crate::keys::{FlatColumn, Storage};
use crate::{Error, Result};

/// Sections start at a multiple of the widest load, and are padded to one.
const ALIGNMENT: usize = 16;

/// One column of one chunk. `kernels/arrow/table.h` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub(super) struct Part {
    values: DevicePtr<u8>,
    offsets: DevicePtr<u8>,
    validity: DevicePtr<u8>,
    codes: DevicePtr<u8>,
    base: i64,
    narrow_width: u64,
}

pub(super) struct ChunkColumn {
    pub part: Part,
    /// `None` unless its values are narrowed.
    pub bounds: Option<Bounds>,
    pub has_nulls: bool,
    pub first_valid_row: Option<usize>,
}

/// A column on its way up.
pub(super) struct Outgoing {
    column: FlatColumn,
    storage: Storage,
    /// The values of each array, if they have a fixed width.
    fixed: Vec<Buffer>,
    bounds: Option<Bounds>,
    narrowing: Option<Narrowing>,
    validity: Option<BooleanBuffer>,
    /// The bytes of values, offsets, validity and codes, which lie in that order.
    sizes: [usize; 4],
}

impl Outgoing {
    pub fn new(column: FlatColumn, storage: Storage) -> Result<Self> {
        let count: usize = column.values.iter().map(|array| array.len()).sum();
        let (mut fixed, mut bounds, mut narrowing) = (Vec::new(), None, None);
        let (values, offsets) = match storage {
            Storage::Fixed(width) => {
                fixed.extend(column.values.iter().map(|array| fixed_values(array, width)));
                bounds = Bounds::of(column.values[0].data_type(), &fixed);
                narrowing = bounds.and_then(|bounds| bounds.narrowing(width));
                (
                    count * narrowing.map_or(width, |narrowing| narrowing.width),
                    0,
                )
            }
            Storage::Bits => (count.div_ceil(8), 0),
            Storage::Text => (
                column
                    .values
                    .iter()
                    .map(|array| Texts::new(array).byte_count())
                    .sum(),
                4 * (count + 1),
            ),
        };
        if storage == Storage::Text && values > i32::MAX as usize {
            return Err(Error::Unsupported(
                "a string, binary or nested value of 2 GiB or more".into(),
            ));
        }
        let has_nulls = column
            .nulls
            .iter()
            .flat_map(|(_, nulls)| nulls)
            .any(|nulls| nulls.null_count() > 0);
        let validity = has_nulls.then(|| {
            join_bits(column.nulls.iter().map(|(rows, nulls)| {
                nulls.as_ref().map_or_else(
                    || BooleanBuffer::new_set(*rows),
                    |nulls| nulls.inner().clone(),
                )
            }))
        });
        let validity_bytes = validity.as_ref().map_or(0, |bits| bits.values().len());
        let sizes = [
            values,
            offsets,
            validity_bytes,
            column.codes.as_deref().map_or(0, size_of_val),
        ];
        Ok(Self {
            column,
            storage,
            fixed,
            bounds,
            narrowing,
            validity,
            sizes,
        })
    }

    pub fn bytes(&self) -> usize {
        let padded = self.sizes.map(|size| size.next_multiple_of(ALIGNMENT));
        padded.iter().sum()
    }

    pub fn full_bytes(&self) -> usize {
        let full_values: usize = self.fixed.iter().map(Buffer::len).sum();
        self.bytes() + full_values.saturating_sub(self.sizes[0])
    }

    pub fn write(&self, writer: &mut Writer<'_, '_>) -> Result<()> {
        let mut arrays = self.column.values.iter();
        match self.storage {
            Storage::Fixed(_) => self
                .fixed
                .iter()
                .try_for_each(|values| match self.narrowing {
                    Some(narrowing) => writer.write_narrowed(values, narrowing),
                    None => writer.write(values),
                })?,
            Storage::Bits => writer.write(
                join_bits(arrays.map(|array| array.as_boolean().values().clone())).values(),
            )?,
            Storage::Text => {
                arrays
                    .clone()
                    .try_for_each(|array| Texts::new(array).write_bytes(writer))?;
                writer.align(ALIGNMENT);
                let mut end = 0;
                writer.write_each([end].into_iter())?;
                arrays.try_for_each(|array| Texts::new(array).write_ends(writer, &mut end))?;
            }
        }
        let validity = self.validity.as_ref().map(BooleanBuffer::values);
        let codes = self.column.codes.as_deref().map(bytemuck::cast_slice);
        for section in validity.into_iter().chain(codes) {
            writer.align(ALIGNMENT);
            writer.write(section)?;
        }
        writer.align(ALIGNMENT);
        Ok(())
    }

    /// Where the sections lie, given that they start at `address`, which moves past them.
    pub fn describe(&self, address: &mut DevicePtr<u8>) -> ChunkColumn {
        let [values, offsets, validity, codes] = self.sizes.map(|size| {
            let start =
                std::mem::replace(address, address.offset(size.next_multiple_of(ALIGNMENT)));
            if size == 0 { DevicePtr::NULL } else { start }
        });
        ChunkColumn {
            part: Part {
                values,
                offsets,
                validity,
                codes,
                base: self.narrowing.map_or(0, |narrowing| narrowing.base),
                narrow_width: self.narrowing.map_or(0, |narrowing| narrowing.width as u64),
            },
            bounds: self.bounds,
            has_nulls: self.validity.is_some(),
            first_valid_row: self
                .validity
                .as_ref()
                .map_or(Some(0), |bits| bits.set_indices().next()),
        }
    }
}

fn fixed_values(array: &ArrayRef, width: usize) -> Buffer {
    let data = array.to_data();
    data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)
}

/// One bitmap that starts on a byte, from bitmaps at any bit offset.
fn join_bits(pieces: impl Iterator<Item = BooleanBuffer>) -> BooleanBuffer {
    let mut joined = BooleanBufferBuilder::new(0);
    pieces.for_each(|bits| joined.append_buffer(&bits));
    joined.finish()
}
