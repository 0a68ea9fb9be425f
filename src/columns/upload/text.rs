//! Writes strings and binary values of every layout as 32-bit offsets and bytes.

use std::hint::select_unpredictable;

use arrow::array::ByteView;
use arrow::array::{Array, AsArray, MAX_INLINE_VIEW_LEN, OffsetSizeTrait};
use arrow::datatypes::DataType;

use super::writer::UploadWriter;
use crate::Result;
use crate::columns::views::{Views, length};

/// The values of one array, whichever of the six types it has.
pub(super) enum Texts<'a> {
    Small(&'a [i32], &'a [u8]),
    Large(&'a [i64], &'a [u8]),
    Views(Views<'a>),
}

impl<'a> Texts<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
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
            _ => Self::Views(Views::of(array).expect("the other texts are views")),
        }
    }

    pub fn byte_count(&self) -> usize {
        match self {
            Self::Small(offsets, bytes) => spanned(offsets, bytes).len(),
            Self::Large(offsets, bytes) => spanned(offsets, bytes).len(),
            Self::Views(views) => views.emptied_nulls().iter().map(length).sum(),
        }
    }

    /// As [`write_rebased`].
    pub fn write_ends(&self, writer: &mut UploadWriter<'_, '_>, end: &mut u32) -> Result<()> {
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

    pub fn write_bytes(&self, writer: &mut UploadWriter<'_, '_>) -> Result<()> {
        match self {
            Self::Small(offsets, bytes) => writer.write(spanned(offsets, bytes)),
            Self::Large(offsets, bytes) => writer.write(spanned(offsets, bytes)),
            Self::Views(views) => write_view_bytes(writer, views),
        }
    }
}

fn spanned<'a, O: OffsetSizeTrait>(offsets: &[O], bytes: &'a [u8]) -> &'a [u8] {
    &bytes[offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize()]
}

/// Writes where each value ends, given that the first starts at `*end`, and advances that.
pub(super) fn write_rebased<O: OffsetSizeTrait>(
    writer: &mut UploadWriter<'_, '_>,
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

fn write_view_bytes(writer: &mut UploadWriter<'_, '_>, array: &Views<'_>) -> Result<()> {
    let views = array.emptied_nulls();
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
        select_unpredictable(is_inline, inline(row), &array.buffers[index][offset..])
    })
}

/// Writes each row's text, with which its `source` starts. Those of up to `SHORT` bytes are copied
/// at that fixed length, which needs no call, and no branch on their own.
fn write_texts<'a, const SHORT: usize>(
    writer: &mut UploadWriter<'_, '_>,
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
