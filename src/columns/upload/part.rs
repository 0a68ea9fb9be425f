//! One array of a column's tree, for the batches of one chunk, in the form that it has on the device.

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::references::{Codes, KeptOnHost, fixed_values, write_views};
use super::text::{Texts, write_rebased};
use super::writer::UploadWriter;
use crate::columns::narrow::Bounds;
use crate::columns::tree::{Kind, ListOffsets, Node, Storage};
use crate::columns::views::distinct_texts;
use crate::device::{DevicePtr, kernel_struct};
use crate::{Error, Result};

/// Buffers start at a multiple of the widest load, and are padded to one.
const ALIGNMENT: usize = 16;

kernel_struct! {
    /// `kernels/arrow/table.h` describes the fields.
    #[derive(Default)]
    pub(in crate::columns) struct Part as "Part" {
        pub values: DevicePtr<u8>,
        pub offsets: DevicePtr<u32>,
        pub validity: DevicePtr<u8>,
        pub codes: DevicePtr<u32>,
        pub views: DevicePtr<u8>,
        pub base: i64,
        pub narrow_width: u32,
        pub first_row: u32,
    }
}

pub(in crate::columns) struct UploadedPart {
    pub part: Part,
    pub len: usize,
    /// `None` unless its values are narrowed.
    pub bounds: Option<Bounds>,
    pub has_nulls: bool,
    pub first_valid_row: Option<usize>,
    pub kept: KeptOnHost,
}

/// Consecutive rows of a flat column.
pub(crate) struct FlatColumn {
    /// Arrays that are read end to end.
    pub values: Vec<ArrayRef>,
    /// Each row's place among the values, where rows share them.
    pub codes: Option<Vec<u32>>,
    /// The length and the nulls of each input array.
    pub nulls: Vec<(usize, Option<NullBuffer>)>,
}

impl FlatColumn {
    /// Arrays that have a value for each row.
    pub fn new(values: Vec<ArrayRef>) -> Self {
        Self::with_nulls(values, |array| array.logical_nulls())
    }

    fn with_nulls(values: Vec<ArrayRef>, nulls: impl Fn(&ArrayRef) -> Option<NullBuffer>) -> Self {
        let nulls = values.iter().map(|array| (array.len(), nulls(array)));
        Self {
            nulls: nulls.collect(),
            values,
            codes: None,
        }
    }
}

/// Where the text of a view array is while it is sorted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TextPlace {
    /// Each row has a copy, which comes back with it.
    Device,
    /// Only the views move.
    Host,
    /// The same for a key, which also needs a copy of each distinct text on the device.
    Both,
}

enum Content {
    Flat(Storage),
    Views { with_text: bool },
    Codes(Codes),
    ListOffsets,
    FixedSizeList(usize),
    Nothing,
}

/// A part on its way to the device.
pub(crate) struct OutgoingPart {
    content: Content,
    column: FlatColumn,
    validity: Option<BooleanBuffer>,
    kept: KeptOnHost,
    /// What it takes if it is not narrowed.
    pub(super) max_bytes: usize,
}

impl OutgoingPart {
    pub fn flat(column: FlatColumn, storage: Storage) -> Result<Self> {
        Self::new(Content::Flat(storage), column, KeptOnHost::default())
    }

    /// What some batches have at one node. There is at least one array.
    pub fn of_node(node: &Node, arrays: Vec<ArrayRef>, text: TextPlace) -> Result<Self> {
        let mut kept = KeptOnHost::default();
        let content = match node.kind {
            Kind::Flat(storage) if text == TextPlace::Device => Content::Flat(storage),
            Kind::Flat(_) => Content::Views {
                with_text: text == TextPlace::Both,
            },
            Kind::Dictionary | Kind::OnHost => {
                Content::Codes(Codes::new(&arrays, &mut kept.values))
            }
            Kind::List => Content::ListOffsets,
            Kind::FixedSizeList(size) => Content::FixedSizeList(size),
            Kind::Struct => Content::Nothing,
        };
        // The host gathers the nulls of its own arrays, and a dictionary's values keep theirs.
        let nulls = |array: &ArrayRef| array.nulls().filter(|_| node.kind != Kind::OnHost).cloned();
        let mut column = FlatColumn::with_nulls(arrays, nulls);
        if text == TextPlace::Both {
            let (codes, texts) = distinct_texts(&column.values)?;
            (column.values, column.codes) = (vec![texts], Some(codes.values().to_vec()));
        }
        Self::new(content, column, kept)
    }

    fn new(content: Content, column: FlatColumn, kept: KeptOnHost) -> Result<Self> {
        let count: usize = column.values.iter().map(|array| array.len()).sum();
        let text_bytes = || {
            let texts = column.values.iter().map(|array| Texts::new(array));
            texts.map(|texts| texts.byte_count()).sum()
        };
        let offset_bytes = 4 * (count + 1);
        let [values, offsets, views] = match &content {
            Content::Flat(Storage::Fixed(width)) => [count * width, 0, 0],
            Content::Flat(Storage::Bits) => [count.div_ceil(8), 0, 0],
            Content::Flat(Storage::Text) => [text_bytes(), offset_bytes, 0],
            Content::Views { with_text: true } => [text_bytes(), offset_bytes, 16 * count],
            Content::Views { with_text: false } => [0, 0, 16 * count],
            Content::Codes(codes) => [count * codes.width, 0, 0],
            Content::ListOffsets => [0, offset_bytes, 0],
            Content::FixedSizeList(_) | Content::Nothing => [0; 3],
        };
        // A chunk is this large only if one of its rows is.
        if values.max(count) > i32::MAX as usize {
            return Err(Error::Unsupported(
                "a string, binary or nested value of 2 GiB or more".into(),
            ));
        }
        let mut nulls = column.nulls.iter().flat_map(|(_, nulls)| nulls);
        let validity = nulls.any(|nulls| nulls.null_count() > 0).then(|| {
            join_bits(column.nulls.iter().map(|(rows, nulls)| match nulls {
                Some(nulls) => nulls.inner().clone(),
                None => BooleanBuffer::new_set(*rows),
            }))
        });
        let validity_bytes = validity.as_ref().map_or(0, |bits| bits.values().len());
        let code_bytes = column.codes.as_deref().map_or(0, size_of_val);
        let sizes = [values, offsets, views, validity_bytes, code_bytes];
        let padded = sizes.map(|size| size.next_multiple_of(ALIGNMENT));
        Ok(Self {
            content,
            column,
            validity,
            kept,
            max_bytes: padded.iter().sum(),
        })
    }

    /// Writes its buffers into the slab at `slab`, and says where they lie.
    pub(super) fn write(
        mut self,
        writer: &mut UploadWriter<'_, '_>,
        slab: DevicePtr<u8>,
    ) -> Result<UploadedPart> {
        let next_buffer = |writer: &mut UploadWriter<'_, '_>| slab.offset(writer.align(ALIGNMENT));
        let (mut part, mut bounds, arrays) = (Part::default(), None, &self.column.values);
        part.values = next_buffer(writer);
        match &self.content {
            Content::Flat(Storage::Fixed(width)) => {
                bounds = write_fixed(writer, arrays, *width, &mut part)?;
            }
            Content::Flat(Storage::Bits) => {
                let bits = arrays.iter().map(|array| array.as_boolean().values());
                writer.write(join_bits(bits.cloned()).values())?;
            }
            Content::Flat(Storage::Text) | Content::Views { with_text: true } => {
                let texts = || arrays.iter().map(|array| Texts::new(array));
                texts().try_for_each(|texts| texts.write_bytes(writer))?;
                part.offsets = next_buffer(writer).cast();
                let mut end = write_first_offset(writer)?;
                texts().try_for_each(|texts| texts.write_ends(writer, &mut end))?;
            }
            Content::Codes(codes) => {
                part.narrow_width = codes.width as u32;
                codes.write(writer, arrays)?;
            }
            Content::ListOffsets => {
                part.offsets = part.values.cast();
                let mut end = write_first_offset(writer)?;
                arrays
                    .iter()
                    .try_for_each(|list| match ListOffsets::of(list) {
                        ListOffsets::Small(offsets) => write_rebased(writer, offsets, &mut end),
                        ListOffsets::Large(offsets) => write_rebased(writer, offsets, &mut end),
                    })?;
            }
            Content::FixedSizeList(size) => part.base = *size as i64,
            Content::Views { with_text: false } | Content::Nothing => {}
        }
        if let Content::Views { .. } = self.content {
            part.views = next_buffer(writer);
            write_views(writer, arrays, &mut self.kept.text)?;
        }
        if let Some(validity) = &self.validity {
            part.validity = next_buffer(writer);
            writer.write(validity.values())?;
        }
        if let Some(codes) = &self.column.codes {
            part.codes = next_buffer(writer).cast();
            writer.write(bytemuck::cast_slice(codes))?;
        }
        writer.align(ALIGNMENT);
        let validity = self.validity.as_ref();
        Ok(UploadedPart {
            part,
            len: self.column.nulls.iter().map(|(rows, _)| rows).sum(),
            bounds,
            has_nulls: validity.is_some(),
            first_valid_row: validity.map_or(Some(0), |bits| bits.set_indices().next()),
            kept: self.kept,
        })
    }
}

/// Narrows the values if they allow it, and then returns their bounds.
fn write_fixed(
    writer: &mut UploadWriter<'_, '_>,
    arrays: &[ArrayRef],
    width: usize,
    part: &mut Part,
) -> Result<Option<Bounds>> {
    let buffers = Vec::from_iter(arrays.iter().map(|array| fixed_values(array, width)));
    // Measured only now, so that they are still in the cache when they are written.
    let bounds = Bounds::of(arrays[0].data_type(), &buffers);
    let mut buffers = buffers.iter();
    match bounds.and_then(|bounds| bounds.narrowing(width)) {
        Some(narrowing) => {
            (part.base, part.narrow_width) = (narrowing.base, narrowing.width as u32);
            buffers.try_for_each(|values| writer.write_narrowed(values, narrowing))?;
        }
        None => buffers.try_for_each(|values| writer.write(values))?,
    }
    Ok(bounds)
}

fn write_first_offset(writer: &mut UploadWriter<'_, '_>) -> Result<u32> {
    writer.write_each([0u32].into_iter()).map(|()| 0)
}

/// One bitmap that starts on a byte, from bitmaps at any bit offset.
fn join_bits(pieces: impl Iterator<Item = BooleanBuffer>) -> BooleanBuffer {
    let mut joined = BooleanBufferBuilder::new(0);
    pieces.for_each(|bits| joined.append_buffer(&bits));
    joined.finish()
}
