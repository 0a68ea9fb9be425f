//! Builds Arrow arrays over downloaded buffers, and joins them to what stayed on the host.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, ByteView, OffsetSizeTrait, RecordBatch, RecordBatchOptions,
    make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use bytes::Bytes;

use crate::columns::distinct::Distinct;
use crate::columns::gather::{ArrayBuffers, Form, GatherSource, HostPart, OutputArray};
use crate::columns::split::in_fitting_batches;
use crate::columns::views::{Views, compact_views, is_inline};

/// The buffers that the views of an array index. `None` stands for the text that was downloaded.
pub(super) type TextBuffers<'a> = Vec<Option<&'a Buffer>>;

/// Renumbers the views of one array in `data`, so that it needs only the buffers that it uses.
pub(super) fn attach_text<'a>(
    source: &'a GatherSource,
    array: &OutputArray,
    buffers: &ArrayBuffers,
    data: &mut [u8],
) -> TextBuffers<'a> {
    let [values, _, text] = &buffers.on_host;
    let HostPart::Text { column, .. } = array.host else {
        let has_text = array.form == Form::Offsets || !text.is_empty();
        return Vec::from_iter(has_text.then_some(None));
    };
    let on_host = &source.table.column(column).kept.text;
    // Several chunks may list one buffer.
    let (mut addresses, mut used) = (Distinct::default(), Vec::new());
    let views: &mut [u128] = bytemuck::cast_slice_mut(&mut data[values.clone()]);
    for view in views.iter_mut().filter(|view| !is_inline(view)) {
        let fields = ByteView::from(*view);
        let buffer = (fields.buffer_index.checked_sub(1)).map(|index| &on_host[index as usize]);
        let place = addresses.place_of(buffer.map(|buffer| (buffer.as_ptr(), buffer.len())));
        used.extend((place == used.len()).then_some(buffer));
        *view = fields.with_buffer_index(place as u32).as_u128();
    }
    used
}

/// One record batch's buffers on the host.
pub(super) struct Downloaded<'a> {
    pub source: &'a GatherSource,
    pub buffers: &'a [ArrayBuffers],
    pub texts: &'a [TextBuffers<'a>],
    pub data: &'a Bytes,
}

impl Downloaded<'_> {
    /// One batch, or several if what the host gathers does not fit in one.
    pub fn record_batches(&self, rows: usize) -> Result<Vec<RecordBatch>, ArrowError> {
        in_fitting_batches(0..rows, &|rows| {
            let roots = self.source.roots.iter();
            let columns = roots.map(|&root| self.array(root, rows.clone()));
            RecordBatch::try_new_with_options(
                Arc::clone(&self.source.schema),
                columns.collect::<Result<_, _>>()?,
                &RecordBatchOptions::new().with_row_count(Some(rows.len())),
            )
        })
    }

    /// These items of the output's array at `index`.
    fn array(&self, index: usize, items: Range<usize>) -> Result<ArrayRef, ArrowError> {
        let (array, buffers) = (&self.source.arrays[index], &self.buffers[index]);
        let buffer = |which: usize| Buffer::from(self.data.slice(buffers.on_host[which].clone()));
        let validity = || BooleanBuffer::new(buffer(1), items.start, items.len());
        let data_type = match &array.host {
            HostPart::Values(values) => values.code_type(&array.data_type),
            _ => array.data_type.clone(),
        };
        let builder = ArrayData::builder(data_type)
            .len(items.len())
            .nulls(array.has_nulls.then(|| NullBuffer::new(validity())))
            .align_buffers(true);

        let (builder, child_items) = match (array.form, &array.data_type) {
            (Form::List, data_type) => {
                let (offsets, child_items) = match data_type {
                    DataType::LargeList(_) => offsets_from_zero::<i64>(buffer(0), items),
                    _ => offsets_from_zero::<i32>(buffer(0), items),
                };
                (builder.add_buffer(offsets), child_items)
            }
            (Form::Validity, &DataType::FixedSizeList(_, size)) => (
                builder,
                items.start * size as usize..items.end * size as usize,
            ),
            (Form::Validity, _) => (builder, items),
            _ => {
                let texts = self.texts[index].iter();
                let texts = texts.map(|text| text.cloned().unwrap_or_else(|| buffer(2)));
                let builder = builder.offset(items.start).add_buffer(buffer(0));
                (builder.add_buffers(texts), items)
            }
        };
        let children = (array.children.iter())
            .map(|&child| Ok(self.array(child, child_items.clone())?.into_data()));
        let builder = builder.child_data(children.collect::<Result<_, ArrowError>>()?);
        // SAFETY: the kernel copied whole values of valid arrays of this type. Checking the text
        // again would cost more than the sort.
        let built = make_array(unsafe { builder.build_unchecked() });

        match &array.host {
            // SAFETY: the kernel copied the codes that were uploaded for these values.
            HostPart::Values(values) => unsafe { values.resolve(&array.data_type, &built) },
            &HostPart::Text {
                max_copied_bytes, ..
            } if max_copied_bytes > 0 => {
                let text_bytes = Views::of(&built).map_or(0, |views| views.copied_bytes());
                match text_bytes < max_copied_bytes.saturating_mul(built.len()) {
                    true => compact_views(&built),
                    false => Ok(built),
                }
            }
            _ => Ok(built),
        }
    }
}

/// The offsets of these lists, for a child that starts with their first item, and those items.
fn offsets_from_zero<O: OffsetSizeTrait>(
    all: Buffer,
    lists: Range<usize>,
) -> (Buffer, Range<usize>) {
    let offsets = &all.typed_data::<O>()[lists.start..=lists.end];
    let (first, last) = (offsets[0], offsets[lists.len()]);
    let buffer = match lists.start {
        0 => all.slice_with_length(0, size_of_val(offsets)),
        _ => Buffer::from_vec(offsets.iter().map(|&offset| offset - first).collect()),
    };
    (buffer, first.as_usize()..last.as_usize())
}
