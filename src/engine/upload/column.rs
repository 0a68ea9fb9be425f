//! One column of a chunk, in the form that it has on the device.

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::{BooleanBuffer, Buffer};
use bytemuck::{Pod, Zeroable};

use super::Writer;
use super::text::Texts;
use crate::device::DevicePtr;
use crate::engine::narrow::Bounds;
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
    validity: Option<BooleanBuffer>,
    /// What it takes if it is not narrowed.
    pub most_bytes: usize,
}

impl Outgoing {
    pub fn new(column: FlatColumn, storage: Storage) -> Result<Self> {
        let count: usize = column.values.iter().map(|array| array.len()).sum();
        let (values, offsets) = match storage {
            Storage::Fixed(width) => (count * width, 0),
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
            validity,
            most_bytes: sizes
                .map(|size| size.next_multiple_of(ALIGNMENT))
                .iter()
                .sum(),
        })
    }

    /// Writes its sections into the buffer at `buffer`, and says where they lie.
    pub fn write(&self, writer: &mut Writer<'_, '_>, buffer: DevicePtr<u8>) -> Result<ChunkColumn> {
        let next_section = |writer: &mut Writer<'_, '_>| buffer.offset(writer.align(ALIGNMENT));
        let (mut part, mut bounds) = (Part::default(), None);
        let mut arrays = self.column.values.iter();
        part.values = next_section(writer);
        match self.storage {
            Storage::Fixed(width) => {
                let buffers = Vec::from_iter(arrays.map(|array| fixed_values(array, width)));
                // Measured only now, so that they are still in the cache when they are written.
                bounds = Bounds::of(self.column.values[0].data_type(), &buffers);
                let mut buffers = buffers.iter();
                match bounds.and_then(|bounds| bounds.narrowing(width)) {
                    Some(narrowing) => {
                        (part.base, part.narrow_width) = (narrowing.base, narrowing.width as u64);
                        buffers.try_for_each(|values| writer.write_narrowed(values, narrowing))?;
                    }
                    None => buffers.try_for_each(|values| writer.write(values))?,
                }
            }
            Storage::Bits => writer.write(
                join_bits(arrays.map(|array| array.as_boolean().values().clone())).values(),
            )?,
            Storage::Text => {
                arrays
                    .clone()
                    .try_for_each(|array| Texts::new(array).write_bytes(writer))?;
                part.offsets = next_section(writer);
                let mut end = 0;
                writer.write_each([end].into_iter())?;
                arrays.try_for_each(|array| Texts::new(array).write_ends(writer, &mut end))?;
            }
        }
        if let Some(validity) = &self.validity {
            part.validity = next_section(writer);
            writer.write(validity.values())?;
        }
        if let Some(codes) = &self.column.codes {
            part.codes = next_section(writer);
            writer.write(bytemuck::cast_slice(codes))?;
        }
        writer.align(ALIGNMENT);
        let validity = self.validity.as_ref();
        Ok(ChunkColumn {
            part,
            bounds,
            has_nulls: validity.is_some(),
            first_valid_row: validity.map_or(Some(0), |bits| bits.set_indices().next()),
        })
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
