//! String and binary views, whose rows can share their text.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ByteView, MAX_INLINE_VIEW_LEN, UInt32Array, new_empty_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::{interleave, take};
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;

use super::distinct::Distinct;
use super::types::rewrite;

/// Text of more than this a row costs more to copy than to keep track of.
const LONG_TEXT_BYTES: usize = 256;
/// Text of up to this a row is cheap to copy, however many rows share it.
const SHORT_TEXT_BYTES: usize = 32;

/// How much text some views have outside themselves.
#[derive(Clone, Copy, Default)]
pub(crate) struct TextUse {
    pub rows: usize,
    /// With a copy for each row.
    pub copied: usize,
    /// The size of their buffers.
    pub stored: usize,
}

impl TextUse {
    /// With the rows of `earlier` too, whose buffers are among these.
    pub fn after(self, earlier: Self) -> Self {
        Self {
            rows: self.rows + earlier.rows,
            copied: self.copied + earlier.copied,
            ..self
        }
    }

    /// A bound on the text, with one copy of each.
    pub fn max_distinct_bytes(self) -> usize {
        self.copied.min(self.stored)
    }

    pub fn is_short(self) -> bool {
        self.copied <= SHORT_TEXT_BYTES * self.rows
    }

    fn is_long(self) -> bool {
        self.copied > LONG_TEXT_BYTES * self.rows
    }

    /// Whether a sort should move only the views. Text that rows share always stays where it is. With
    /// `keeps_long_text` so does text that is only long, which saves time and no memory.
    pub fn stays_on_host(self, keeps_long_text: bool) -> bool {
        let is_shared = self.copied > 2 * self.stored && !self.is_short();
        is_shared || (keeps_long_text && self.is_long())
    }
}

/// The parts of a `Utf8View` or `BinaryView` array.
pub(crate) struct Views<'a> {
    views: &'a [u128],
    pub buffers: &'a [Buffer],
    nulls: Option<&'a NullBuffer>,
}

pub(super) fn length(view: &u128) -> usize {
    *view as u32 as usize
}

pub(super) fn is_inline(view: &u128) -> bool {
    length(view) <= MAX_INLINE_VIEW_LEN as usize
}

impl<'a> Views<'a> {
    /// `None` for any other type.
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        let (views, buffers) = match array.data_type() {
            DataType::Utf8View => {
                let strings = array.as_string_view();
                (strings.views(), strings.data_buffers())
            }
            DataType::BinaryView => {
                let bytes = array.as_binary_view();
                (bytes.views(), bytes.data_buffers())
            }
            _ => return None,
        };
        Some(Self {
            views,
            buffers,
            nulls: array.nulls(),
        })
    }

    /// The size of the buffers, which may hold the text of other arrays too.
    fn stored_bytes(&self) -> usize {
        self.buffers.iter().map(Buffer::len).sum()
    }

    /// The text outside the views, with a copy for each row.
    pub fn copied_bytes(&self) -> usize {
        // Reading the views costs a pass over memory, which those that are all inline can skip.
        if self.buffers.iter().all(Buffer::is_empty) {
            return 0;
        }
        let outside = |view: &u128| if is_inline(view) { 0 } else { length(view) };
        self.views.iter().map(outside).sum()
    }

    pub fn text_use(&self) -> TextUse {
        TextUse {
            rows: self.views.len(),
            copied: self.copied_bytes(),
            stored: self.stored_bytes(),
        }
    }

    /// A view under a null may point anywhere, so it reads as empty.
    pub(super) fn emptied_nulls(&self) -> Cow<'a, [u128]> {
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

    fn text(&self, row: usize) -> Option<&'a [u8]> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        let (view, fields) = (&self.views[row], ByteView::from(self.views[row]));
        let start = match is_inline(view) {
            true => &bytemuck::bytes_of(view)[4..],
            false => &self.buffers[fields.buffer_index as usize][fields.offset as usize..],
        };
        Some(&start[..length(view)])
    }
}

/// Each row's place among the distinct texts of some view arrays, and those texts. None is copied.
pub(crate) fn distinct_texts(arrays: &[ArrayRef]) -> Result<(UInt32Array, ArrayRef), ArrowError> {
    // A text is read only the first time that a view points to it.
    let (mut addresses, mut texts) = (Distinct::default(), Distinct::default());
    let (mut code_of_address, mut picks, mut codes) = (Vec::new(), Vec::new(), Vec::new());
    for (source, array) in arrays.iter().enumerate() {
        let views = Views::of(array).expect("the arrays are views");
        let mut code_of = |row: usize| {
            let text = views.text(row)?;
            let address = addresses.place_of((text.as_ptr(), text.len()));
            if address == code_of_address.len() {
                let code = *code_of_address.push_mut(texts.place_of(text));
                picks.extend((code == picks.len()).then_some((source, row)));
            }
            Some(code_of_address[address] as u32)
        };
        codes.extend((0..array.len()).map(&mut code_of));
    }
    let sources = Vec::from_iter(arrays.iter().map(AsRef::as_ref));
    let values = match picks.is_empty() {
        true => new_empty_array(arrays[0].data_type()),
        false => interleave(&sources, &picks)?,
    };
    Ok((codes.into(), values))
}

/// The same values. Views, at any depth, that use less than half of their buffers get new ones, so
/// that the old ones can be freed. Rows that shared a long text still share it.
pub(crate) fn compact_views(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let field = Field::new("", array.data_type().clone(), true);
    rewrite(&field, array, &mut |_, array| {
        let Some(views) = Views::of(array) else {
            // A dictionary's values are shared on purpose.
            let is_dictionary = matches!(array.data_type(), DataType::Dictionary(..));
            return Ok(is_dictionary.then(|| Arc::clone(array)));
        };
        let text @ TextUse { copied, stored, .. } = views.text_use();
        if !text.is_long() {
            return Ok((2 * copied < stored).then(|| copy_text(array)));
        }
        let (codes, texts) = distinct_texts(std::slice::from_ref(array))?;
        let distinct = Views::of(&texts).map_or(0, |texts| texts.copied_bytes());
        let compacted = (2 * distinct < stored).then(|| take(&copy_text(&texts), &codes, None));
        compacted.transpose()
    })
}

fn copy_text(views: &ArrayRef) -> ArrayRef {
    match views.as_string_view_opt() {
        Some(strings) => Arc::new(strings.gc()),
        None => Arc::new(views.as_binary_view().gc()),
    }
}
