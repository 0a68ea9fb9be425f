//! Writes strings and binary values of every layout as 32-bit offsets and bytes.

use std::borrow::Cow;
use std::hint::select_unpredictable;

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
            Self::Views(views) => views.emptied_nulls().iter().map(length).sum(),
        }
    }

    /// Writes where each value ends, given that the first starts at `*end`, and advances that.
    pub fn write_ends(&self, writer: &mut Writer<'_, '_>, end: &mut u32) -> Result<()> {
        match self {
            Self::Small(offsets, _) => write_rebased(writer, offsets, end),
            Self::Large(offsets, _) => write_rebased(writer, offsets, end),
            Self::Views(views) => {
                let (views, mut last) = (views.emptied_nulls(), *end);
                writer.write_each(views.iter().map(|view| {
                    last += length(view) as u32;
                    last
                }))?;
                *end = last;
                Ok(())
            }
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

fn length(view: &u128) -> usize {
    *view as u32 as usize
}

impl Views<'_> {
    /// A view under a null may point anywhere, so it reads as empty.
    fn emptied_nulls(&self) -> Cow<'_, [u128]> {
        let mut views = Cow::Borrowed(self.views);
        if let Some(nulls) = self.nulls {
            for row in (!nulls.inner())
                .set_indices()
                .filter(|row| self.views[*row] != 0)
            {
                views.to_mut()[row] = 0;
            }
        }
        views
    }

    fn write_bytes(&self, writer: &mut Writer<'_, '_>) -> Result<()> {
        let views = self.emptied_nulls();
        let inline = |row: usize| &bytemuck::cast_slice(&views)[16 * row + 4..];
        if views
            .iter()
            .all(|view| length(view) <= MAX_INLINE_VIEW_LEN as usize)
        {
            return write_texts::<16>(writer, &views, inline);
        }
        write_texts::<64>(writer, &views, |row| {
            let view = ByteView::from(views[row]);
            // Short and long values are often mixed at random.
            let is_inline = view.length <= MAX_INLINE_VIEW_LEN;
            let [index, offset] = [view.buffer_index, view.offset]
                .map(|number| select_unpredictable(is_inline, 0, number as usize));
            select_unpredictable(is_inline, inline(row), &self.buffers[index][offset..])
        })
    }
}

/// Writes each row's text, with which its `source` starts. Those of up to `SHORT` bytes are copied
/// at that fixed length, which needs no call, and no branch on their own.
fn write_texts<'a, const SHORT: usize>(
    writer: &mut Writer<'_, '_>,
    views: &[u128],
    source: impl Fn(usize) -> &'a [u8],
) -> Result<()> {
    let (mut gathered, mut filled) = ([0u8; 16 << 10], 0);
    for (row, length) in views.iter().map(length).enumerate() {
        let (source, room) = (source(row), &mut gathered[filled..]);
        let fits = length <= room.len();
        match (source.first_chunk::<SHORT>(), room.first_chunk_mut()) {
            (Some(short), Some(place)) if length <= SHORT => *place = *short,
            _ if fits => room[..length].copy_from_slice(&source[..length]),
            _ => {
                writer.write(&gathered[..std::mem::take(&mut filled)])?;
                writer.write(&source[..length])?;
                continue;
            }
        }
        filled += length;
    }
    writer.write(&gathered[..filled])
}
