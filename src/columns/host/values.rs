//! Turns the codes that come back from the device into arrays of the values that stayed on the host.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, new_empty_array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, FieldRef, UInt32Type};
use arrow::error::ArrowError;

use super::categories::{find, merge_in_order};
use super::column::HostColumn;
use super::gather::{merge_dictionaries, with_keys};
use super::sources::Sources;

/// Dictionaries are merged into one if the output has this many rows for each of their values. That
/// is done on one thread, while each batch's own merge costs more but runs on the workers.
const MIN_ROWS_PER_MERGED_VALUE: usize = 16;

pub(in crate::columns) enum HostValues {
    /// The codes are keys into this dictionary.
    Dictionary(ArrayRef),
    /// Each code has a key into a dictionary that was merged from several.
    Merged { keys: ArrayRef, values: ArrayRef },
    /// The codes number the values of all dictionaries. Each batch merges those that it uses.
    Dictionaries(HostColumn),
    /// The codes are row numbers.
    Rows(HostColumn),
}

impl HostValues {
    /// For an output of about `rows` rows.
    pub fn new(field: &FieldRef, sources: &Sources, rows: usize) -> Self {
        let mut arrays = sources.to_arrays();
        let DataType::Dictionary(key_type, value_type) = field.data_type() else {
            return Self::Rows(HostColumn::new(field, arrays));
        };
        if arrays.len() <= 1 {
            return Self::Dictionary(arrays.pop().unwrap_or_else(|| new_empty_array(value_type)));
        }
        let ordered = field.dict_is_ordered() == Some(true);
        let is_small = sources.codes() * MIN_ROWS_PER_MERGED_VALUE <= rows;
        let merged = (ordered || is_small).then(|| Self::merge(&arrays, key_type, ordered));
        merged.and_then(Result::ok).flatten().unwrap_or_else(|| {
            let values = Arc::new(Field::new(field.name(), *value_type.clone(), true));
            Self::Dictionaries(HostColumn::new(&values, arrays))
        })
    }

    /// `None` if ordered dictionaries disagree, or if there are more values than keys.
    fn merge(
        dictionaries: &[ArrayRef],
        key_type: &DataType,
        is_ordered: bool,
    ) -> Result<Option<Self>, ArrowError> {
        let (keys, values): (UInt64Array, _) = if is_ordered {
            let Some(values) = merge_in_order(dictionaries)? else {
                return Ok(None);
            };
            (find(&Vec::from_iter(dictionaries), &values)?, values)
        } else {
            let sources = Vec::from_iter(dictionaries.iter().map(AsRef::as_ref));
            let picks = (sources.iter().enumerate())
                .flat_map(|(source, values)| (0..values.len()).map(move |at| Some((source, at))));
            merge_dictionaries(&sources, picks)?
        };
        let narrowed = cast(&keys, key_type)?;
        let fit = narrowed.null_count() == keys.null_count();
        Ok(fit.then_some(Self::Merged {
            keys: narrowed,
            values,
        }))
    }

    /// The type in which [`Self::resolve`] takes the codes of an array of `data_type`.
    pub fn code_type(&self, data_type: &DataType) -> DataType {
        match (self, data_type) {
            (Self::Dictionary(_), DataType::Dictionary(keys, _)) => *keys.clone(),
            _ => DataType::UInt32,
        }
    }

    /// About the bytes that resolving a code allocates.
    pub fn bytes_per_code(&self) -> usize {
        match self {
            Self::Dictionary(_) | Self::Merged { .. } => 0,
            Self::Dictionaries(column) | Self::Rows(column) => column.row_bytes(),
        }
    }

    /// Fails if keys, offsets or run ends overflow.
    ///
    /// # Safety
    /// Each valid code must be one that the sources gave out.
    pub unsafe fn resolve(
        &self,
        data_type: &DataType,
        codes: &ArrayRef,
    ) -> Result<ArrayRef, ArrowError> {
        let numbers = || codes.as_primitive::<UInt32Type>();
        let (keys, values) = match self {
            Self::Rows(column) => return column.gather(numbers().values()),
            Self::Dictionary(values) => (Arc::clone(codes), Arc::clone(values)),
            Self::Merged { keys, values } => (take(keys, codes, None)?, Arc::clone(values)),
            Self::Dictionaries(column) => {
                let (sources, picks) = column.locate(numbers().iter().flatten());
                let mut picks = picks.into_iter();
                let picks = numbers().iter().map(|code| code.and_then(|_| picks.next()));
                let (keys, values) = merge_dictionaries(&sources, picks)?;
                (Arc::new(keys) as _, values)
            }
        };
        // SAFETY: the keys are indices into these values, if the codes are as the caller promises.
        unsafe { with_keys(data_type, &keys, &values) }
    }
}
