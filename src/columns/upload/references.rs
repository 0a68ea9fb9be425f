//! Uploads references to what stays on the host: codes of values, and views of text.

use arrow::array::{Array, ArrayRef, AsArray, ByteView};
use arrow::buffer::Buffer;

use super::writer::UploadWriter;
use crate::Result;
use crate::columns::host::Sources;
use crate::columns::narrow::{Bounds, Narrowing};
use crate::columns::views::{Views, is_inline};

/// What the rows of a part point to on the host.
#[derive(Default)]
pub(in crate::columns) struct KeptOnHost {
    /// What its codes number.
    pub values: Sources,
    /// What its views' buffer numbers index.
    pub text: Vec<Buffer>,
}

/// The codes of some dictionaries, or of arrays that the host gathers.
pub(super) struct Codes {
    /// The code of each array's first value.
    firsts: Vec<usize>,
    pub width: usize,
}

impl Codes {
    pub fn new(arrays: &[ArrayRef], sources: &mut Sources) -> Self {
        let first_code = |array: &ArrayRef| match array.as_any_dictionary_opt() {
            // All its rows are null.
            Some(dictionary) if dictionary.values().is_empty() => 0,
            Some(dictionary) => sources.find_or_append(&[dictionary.values().to_data()]),
            None => sources.append(&[array.to_data()]),
        };
        Self {
            firsts: arrays.iter().map(first_code).collect(),
            width: match arrays[0].as_any_dictionary_opt() {
                Some(_) => Bounds::below(sources.codes()).width(),
                None => size_of::<u32>(),
            },
        }
    }

    pub fn write(&self, writer: &mut UploadWriter<'_, '_>, arrays: &[ArrayRef]) -> Result<()> {
        for (array, &first) in arrays.iter().zip(&self.firsts) {
            let Some(dictionary) = array.as_any_dictionary_opt() else {
                writer.write_each(first as u32..(first + array.len()) as u32)?;
                continue;
            };
            let keys = dictionary.keys();
            let full_width = keys.data_type().primitive_width();
            let narrowing = Narrowing {
                base: -(first as i64),
                width: self.width,
                full_width: full_width.expect("keys are integers"),
            };
            writer.write_narrowed(&fixed_values(keys, narrowing.full_width), narrowing)?;
        }
        Ok(())
    }
}

/// Writes the views of `arrays`, with buffer numbers into `buffers`, to which it adds theirs.
pub(super) fn write_views(
    writer: &mut UploadWriter<'_, '_>,
    arrays: &[ArrayRef],
    buffers: &mut Vec<Buffer>,
) -> Result<()> {
    for array in arrays.iter().filter_map(|array| Views::of(array)) {
        // Slices of one array have the same buffers.
        let mut first = buffers.len().saturating_sub(array.buffers.len());
        let mut pairs = buffers[first..].iter().zip(array.buffers);
        if pairs.len() < array.buffers.len() || !pairs.all(|(known, new)| known.ptr_eq(new)) {
            first = buffers.len();
            buffers.extend_from_slice(array.buffers);
        }
        writer.write_each(array.emptied_nulls().iter().map(|view| {
            let fields = ByteView::from(*view);
            match is_inline(view) {
                true => *view,
                false => (fields.with_buffer_index(fields.buffer_index + first as u32)).as_u128(),
            }
        }))?;
    }
    Ok(())
}

pub(super) fn fixed_values(array: &dyn Array, width: usize) -> Buffer {
    let data = array.to_data();
    data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)
}
