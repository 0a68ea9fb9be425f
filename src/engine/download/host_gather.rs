//! Gathers the columns that are not flat, on the host, by the row numbers that the device sorted.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use super::dictionary::gather_dictionary;
use super::nested::gather_nested;
use crate::engine::categories::share_dictionaries;
use crate::engine::directory::Directory;
use crate::engine::host::HostRows;
use crate::keys::holds_type;

/// The source and the row of each value to gather.
pub(super) type Picks<'a> = &'a [(usize, usize)];

/// For a lookup a row, where the standard hash would cost more than the gather.
pub(super) type FastMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// A run's input batches, in the order of its row numbers.
pub(crate) struct HostTable {
    batches: Vec<RecordBatch>,
    directory: Directory,
    row_bytes: usize,
}

impl HostTable {
    pub(super) fn new<'a>(chunks: impl Iterator<Item = &'a HostRows>) -> Self {
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        for chunk in chunks {
            (rows, bytes) = (rows + chunk.rows(), bytes + chunk.bytes);
            batches.extend_from_slice(&chunk.batches);
        }
        let fields = batches
            .first()
            .map(|first| first.schema_ref().fields().clone());
        for (column, field) in fields.iter().flatten().enumerate() {
            if let Err(error) = share_dictionaries(&mut batches, field, column) {
                log::debug!(
                    "each batch of '{}' gets its own dictionary: {error}",
                    field.name()
                );
            }
        }
        Self {
            directory: Directory::new(batches.iter().map(RecordBatch::num_rows)),
            batches,
            row_bytes: bytes / rows.max(1),
        }
    }

    #[cfg(feature = "datafusion")]
    pub fn of(batches: &[RecordBatch]) -> Self {
        Self::new([&HostRows::unreserved(batches.to_vec(), 0)].into_iter())
    }

    /// The size of an average row, or 0 if no column is gathered here.
    pub fn row_bytes(&self) -> usize {
        self.row_bytes
    }

    pub fn gather(&self, column: usize, rows: &[u32]) -> Result<ArrayRef, ArrowError> {
        // Arrow's cost grows with the arrays that it is given, so it gets only those in use.
        let (mut sources, mut places) = (Vec::new(), FastMap::default());
        let locate = |row: &u32| {
            let (batch, row) = self.directory.locate(*row);
            let source = *places.entry(batch).or_insert_with(|| {
                sources.push(self.batches[batch].column(column).as_ref());
                sources.len() - 1
            });
            (source, row)
        };
        let picks: Vec<_> = rows.iter().map(locate).collect();
        gather(&sources, &picks)
    }
}

/// As `interleave`, with a result that holds only what its rows use.
pub(crate) fn gather(sources: &[&dyn Array], picks: Picks<'_>) -> Result<ArrayRef, ArrowError> {
    // `interleave` also loses the length of lists that have no items.
    let needs_own_gather = |data_type: &DataType| {
        matches!(
            data_type,
            DataType::Dictionary(..) | DataType::FixedSizeList(_, 0)
        )
    };
    match sources[0].data_type() {
        other if !holds_type(other, needs_own_gather) => {
            compact_views(&interleave(sources, picks)?)
        }
        DataType::Dictionary(..) => gather_dictionary(sources, picks),
        _ => gather_nested(sources, picks),
    }
}

/// Copies the bytes of views at any depth, so that the array stops holding on to its sources' buffers.
pub(crate) fn compact_views(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Utf8View => Ok(Arc::new(array.as_string_view().gc())),
        DataType::BinaryView => Ok(Arc::new(array.as_binary_view().gc())),
        // A dictionary's values are shared on purpose.
        DataType::Dictionary(..) => Ok(Arc::clone(array)),
        _ => {
            let data = array.to_data();
            let compact = |child: &arrow::array::ArrayData| {
                Ok(compact_views(&make_array(child.clone()))?.into_data())
            };
            let children: Vec<_> = data
                .child_data()
                .iter()
                .map(compact)
                .collect::<Result<_, ArrowError>>()?;
            if children
                .iter()
                .zip(data.child_data())
                .all(|(new, old)| new.ptr_eq(old))
            {
                return Ok(Arc::clone(array));
            }
            Ok(make_array(
                data.into_builder().child_data(children).build()?,
            ))
        }
    }
}
