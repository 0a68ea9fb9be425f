//! Arrays that are read end to end, by row number.

use arrow::array::{Array, ArrayRef};
use arrow::compute::interleave;
use arrow::datatypes::FieldRef;
use arrow::error::ArrowError;

use super::categories::with_shared_dictionaries;
use super::gather::gather;
use crate::columns::directory::Directory;
use crate::columns::distinct::Distinct;
use crate::columns::size::array_bytes;

pub(crate) struct HostColumn {
    arrays: Vec<ArrayRef>,
    directory: Directory,
    /// Whether gathered views point into the text of `arrays`, and get no copy.
    keeps_text: bool,
}

impl HostColumn {
    /// The arrays have fewer than 2^32 rows together.
    pub fn new(field: &FieldRef, arrays: Vec<ArrayRef>) -> Self {
        let arrays = with_shared_dictionaries(field, &arrays).unwrap_or_else(|error| {
            let name = field.name();
            log::debug!("each batch of '{name}' gets its own dictionary: {error}");
            arrays
        });
        Self {
            directory: Directory::new(arrays.iter().map(|array| array.len())),
            arrays,
            keeps_text: false,
        }
    }

    /// The same column, for a caller who gathers every row. Shared or long text is then not copied.
    #[cfg(feature = "datafusion")]
    pub fn gathered_whole(mut self) -> Self {
        use crate::columns::{Allocations, TextUse, Views};
        let (mut text, mut buffers) = (TextUse::default(), Allocations::default());
        for views in self.arrays.iter().filter_map(|array| Views::of(array)) {
            views.buffers.iter().for_each(|buffer| buffers.add(buffer));
            text = views.text_use().after(text);
        }
        self.keeps_text = TextUse {
            stored: buffers.bytes(),
            ..text
        }
        .stays_on_host(true);
        self
    }

    /// The size of an average row.
    pub(super) fn row_bytes(&self) -> usize {
        let bytes: usize = self.arrays.iter().map(|array| array_bytes(array)).sum();
        let rows: usize = self.arrays.iter().map(|array| array.len()).sum();
        bytes / rows.max(1)
    }

    pub fn gather(&self, rows: &[u32]) -> Result<ArrayRef, ArrowError> {
        let (sources, picks) = self.locate(rows.iter().copied());
        match self.keeps_text {
            true => interleave(&sources, &picks),
            false => gather(&sources, &picks),
        }
    }

    /// One array or more, and each row's array and place in that. Arrow's cost grows with the arrays
    /// that it is given, so these are only the ones in use.
    pub(in crate::columns) fn locate(
        &self,
        rows: impl Iterator<Item = u32>,
    ) -> (Vec<&dyn Array>, Vec<(usize, usize)>) {
        let mut used = Distinct::default();
        let picks = Vec::from_iter(rows.map(|row| {
            let (array, row) = self.directory.locate(row);
            (used.place_of(array), row)
        }));
        if picks.is_empty() {
            used.place_of(0);
        }
        let sources = used.items.iter().map(|&array| self.arrays[array].as_ref());
        (sources.collect(), picks)
    }
}
