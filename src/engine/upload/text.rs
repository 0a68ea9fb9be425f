//! Writes strings and binary values of every layout as 32-bit offsets and bytes.

use arrow::array::ByteView;
use arrow::array::{Array, AsArray, MAX_INLINE_VIEW_LEN, OffsetSizeTrait};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType;

use super::Writer;
use crate::Result;

/// The values of one array, whichever of the six types it has.
pub(super) enum Texts<'a> {
    Small(&'a [i32], &'a [u8]),
    Large(&'a [i64], &'a [u8]),
    Views(Views<'a>),
}

pub(super) struct Views<'a> {
    views: &'a [u128],
    buffers: &'a [Buffer],
    nulls: Option<&'a NullBuffer>,
}

impl<'a> Texts<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
        let views = |views, buffers| {
            Self::Views(Views {
                views,
                buffers,
                nulls: array.nulls(),
            })
        };
        match array.data_type() {
            DataType::Utf8 => Self::Small(
                array.as_string().value_offsets(),
                array.as_string::<i32>().value_data(),
            ),
            DataType::Binary => Self::Small(
                array.as_binary().value_offsets(),
                array.as_binary::<i32>().value_data(),
            ),
            DataType::LargeUtf8 => Self::Large(
                array.as_string().value_offsets(),
                array.as_string::<i64>().value_data(),
            ),
            DataType::LargeBinary => Self::Large(
                array.as_binary().value_offsets(),
                array.as_binary::<i64>().value_data(),
            ),
            DataType::Utf8View => views(
                array.as_string_view().views(),
                array.as_string_view().data_buffers(),
            ),
            _ => views(
                array.as_binary_view().views(),
                array.as_binary_view().data_buffers(),
            ),
        }
    }

    pub fn byte_count(&self) -> usize {
        match self {
            Self::Small(offsets, bytes) => spanned(offsets, bytes).len(),
            Self::Large(offsets, bytes) => spanned(offsets, bytes).len(),
            Self::Views(views) => views.each().map(|view| view as u32 as usize).sum(),
        }
    }

    /// Writes where each value ends, given that the first starts at `*end`, and advances that.
    pub fn write_ends(&self, writer: &mut Writer<'_, '_>, end: &mut u32) -> Result<()> {
        match self {
            Self::Small(offsets, _) => write_rebased(writer, offsets, end),
            Self::Large(offsets, _) => write_rebased(writer, offsets, end),
            Self::Views(views) => writer.write_each(views.each().map(|view| {
                *end += view as u32;
                *end
            })),
        }
    }

    pub fn write_bytes(&self, writer: &mut Writer<'_, '_>) -> Result<()> {
        match self {
            Self::Small(offsets, bytes) => writer.write(spanned(offsets, bytes)),
            Self::Large(offsets, bytes) => writer.write(spanned(offsets, bytes)),
            Self::Views(views) => views.write_bytes(writer),
        }
    }
}

fn spanned<'a, O: OffsetSizeTrait>(offsets: &[O], bytes: &'a [u8]) -> &'a [u8] {
    &bytes[offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize()]
}

fn write_rebased<O: OffsetSizeTrait>(
    writer: &mut Writer<'_, '_>,
    offsets: &[O],
    end: &mut u32,
) -> Result<()> {
    let shift = end.wrapping_sub(offsets[0].as_usize() as u32);
    *end = shift.wrapping_add(offsets[offsets.len() - 1].as_usize() as u32);
    writer.write_each(
        offsets[1..]
            .iter()
            .map(|offset| shift.wrapping_add(offset.as_usize() as u32)),
    )
}

impl Views<'_> {
    /// A view under a null may point anywhere, so it reads as empty.
    fn each(&self) -> impl ExactSizeIterator<Item = u128> {
        let is_null = |row| self.nulls.is_some_and(|nulls| nulls.is_null(row));
        self.views
            .iter()
            .enumerate()
            .map(move |(row, view)| if is_null(row) { 0 } else { *view })
    }

    fn write_bytes(&self, writer: &mut Writer<'_, '_>) -> Result<()> {
        // Short values collect here, copied at a fixed length, which needs no call or branch on it.
        const SHORT: usize = 64;
        let mut gathered = [0u8; 16 << 10];
        let mut filled = 0;
        for view in self.each() {
            let length = view as u32 as usize;
            if filled + SHORT > gathered.len() {
                writer.write(&gathered[..std::mem::take(&mut filled)])?;
            }
            if length <= MAX_INLINE_VIEW_LEN as usize {
                gathered[filled..filled + 16].copy_from_slice(&(view >> 32).to_le_bytes());
                filled += length;
                continue;
            }
            let place = ByteView::from(view);
            let rest = &self.buffers[place.buffer_index as usize][place.offset as usize..];
            match rest.first_chunk::<SHORT>() {
                Some(short) if length <= SHORT => {
                    gathered[filled..filled + SHORT].copy_from_slice(short);
                    filled += length;
                }
                _ => {
                    writer.write(&gathered[..std::mem::take(&mut filled)])?;
                    writer.write(&rest[..length])?;
                }
            }
        }
        writer.write(&gathered[..filled])
    }
}
