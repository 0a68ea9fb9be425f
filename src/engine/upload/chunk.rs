//! Consecutive batches as one block of device memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use bytemuck::{Pod, Zeroable};

use super::text::Texts;
use super::{Arena, Writer};
use crate::device::{DeviceBuffer, DevicePtr};
use crate::engine::context::SortContext;
use crate::engine::gpu::Card;
use crate::engine::host::HostRows;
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
}

pub(super) struct ChunkColumn {
    pub part: Part,
    pub has_nulls: bool,
    pub first_valid_row: Option<usize>,
}

pub(crate) struct DeviceChunk {
    pub(super) rows: usize,
    pub(super) bytes: usize,
    pub(super) columns: Vec<ChunkColumn>,
    pub(super) slab: Arc<DeviceBuffer<u8>>,
    /// The same rows, if some columns are gathered on the host.
    pub(super) host: Option<Arc<HostRows>>,
}

impl DeviceChunk {
    /// Queues the upload on the card's upload stream. The host's rows are free when it returns.
    pub fn upload(
        context: &SortContext,
        card: &Card,
        arena: &Arena,
        host: &Arc<HostRows>,
    ) -> Result<Self> {
        let layout = &context.layout;
        let columns = layout
            .columns
            .iter()
            .map(|column| Outgoing::new(column.read(&host.batches)?, column.storage));
        let outgoing: Vec<_> = columns.collect::<Result<_>>()?;
        let bytes = outgoing
            .iter()
            .flat_map(|column| column.sizes)
            .map(|size| size.next_multiple_of(ALIGNMENT))
            .sum();

        let stream = card.uploads.metered(&context.metrics.meter);
        let (slab, start) = arena.allocate(&stream, bytes)?;
        let mut address = slab.read_on(&stream)?.offset(start);
        let mut slot = card.ring.acquire()?;
        let mut writer = Writer::new(&mut slot, &stream, &slab, start);
        outgoing
            .iter()
            .try_for_each(|column| column.write(&mut writer))?;
        writer.flush()?;
        context
            .metrics
            .update(|totals| totals.upload_bytes += bytes);

        let columns = outgoing
            .iter()
            .map(|column| column.describe(&mut address))
            .collect();
        let kept = layout.has_host_columns().then(|| Arc::clone(host));
        Ok(Self {
            rows: host.rows(),
            bytes,
            columns,
            slab,
            host: kept,
        })
    }
}

/// A column on its way up.
struct Outgoing {
    column: FlatColumn,
    storage: Storage,
    validity: Option<BooleanBuffer>,
    /// The bytes of values, offsets, validity and codes, which lie in that order.
    sizes: [usize; 4],
}

impl Outgoing {
    fn new(column: FlatColumn, storage: Storage) -> Result<Self> {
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
            sizes,
        })
    }

    fn write(&self, writer: &mut Writer<'_, '_>) -> Result<()> {
        let mut arrays = self.column.values.iter();
        match self.storage {
            Storage::Fixed(width) => {
                arrays.try_for_each(|array| write_fixed(writer, array, width))?
            }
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
    fn describe(&self, address: &mut DevicePtr<u8>) -> ChunkColumn {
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
            },
            has_nulls: self.validity.is_some(),
            first_valid_row: self
                .validity
                .as_ref()
                .map_or(Some(0), |bits| bits.set_indices().next()),
        }
    }
}

fn write_fixed(writer: &mut Writer<'_, '_>, array: &ArrayRef, width: usize) -> Result<()> {
    let data = array.to_data();
    writer.write(&data.buffers()[0][data.offset() * width..][..data.len() * width])
}

/// One bitmap that starts on a byte, from bitmaps at any bit offset.
fn join_bits(pieces: impl Iterator<Item = BooleanBuffer>) -> BooleanBuffer {
    let mut joined = BooleanBufferBuilder::new(0);
    pieces.for_each(|bits| joined.append_buffer(&bits));
    joined.finish()
}
