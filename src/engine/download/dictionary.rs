//! Gathers dictionaries. Arrow's `interleave` takes quadratic time on many of them, repeats their
//! values, and can panic when the keys overflow.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, downcast_dictionary_array, make_array};
use arrow::compute::{CastOptions, cast_with_options, interleave, take};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

use super::host_gather::{FastMap, Picks, gather};

pub(super) fn gather_dictionary(
    sources: &[&dyn Array],
    picks: Picks<'_>,
) -> Result<ArrayRef, ArrowError> {
    let values: Vec<_> = sources
        .iter()
        .map(|source| source.as_any_dictionary().values().as_ref())
        .collect();
    let first_values = values[0].to_data();
    // The address comes first, because `to_data` counts references that all workers contend for.
    let is_first = |other: &&dyn Array| {
        std::ptr::addr_eq(*other, values[0]) || other.to_data().ptr_eq(&first_values)
    };
    let (keys, values) = if values.iter().all(is_first) {
        let keys: Vec<_> = sources
            .iter()
            .map(|source| source.as_any_dictionary().keys())
            .collect();
        (interleave(&keys, picks)?, make_array(first_values))
    } else {
        let (keys, values) = merge(sources, &values, picks)?;
        (Arc::new(keys) as _, values)
    };
    // SAFETY: each valid key is an index into these values.
    unsafe { with_keys(sources[0].data_type(), &keys, &values) }
}

/// A dictionary of `data_type`. Fails if the keys overflow its type, and a gather then takes fewer rows.
///
/// # Safety
/// Each valid key must be an index into `values`.
pub(in crate::engine) unsafe fn with_keys(
    data_type: &DataType,
    keys: &dyn Array,
    values: &dyn Array,
) -> Result<ArrayRef, ArrowError> {
    let DataType::Dictionary(key_type, _) = data_type else {
        unreachable!("{data_type} is no dictionary");
    };
    let checked = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let keys = cast_with_options(keys, key_type, &checked)?.into_data();
    let builder = keys.into_builder().data_type(data_type.clone());
    // SAFETY: the caller's promise. A check would read all of a shared
    // dictionary again for every batch.
    Ok(make_array(unsafe {
        builder.child_data(vec![values.to_data()]).build_unchecked()
    }))
}

/// Keys into one dictionary that holds each picked value once.
fn merge(
    sources: &[&dyn Array],
    values: &[&dyn Array],
    picks: Picks<'_>,
) -> Result<(UInt64Array, ArrayRef), ArrowError> {
    let key_of = |&(source, row): &(usize, usize)| {
        let array = sources[source];
        Some((
            source,
            downcast_dictionary_array!(array => array.key(row), _ => None)?,
        ))
    };
    let (entries, entry_of_row) = distinct(picks.iter().map(key_of));
    let picked = gather(values, &entries)?;
    let encoded = RowConverter::new(vec![SortField::new(picked.data_type().clone())])?
        .convert_columns(std::slice::from_ref(&picked))?;
    let (unique, key_of_entry) = distinct(encoded.iter().map(Some));

    let mut entry_of_key = vec![0; unique.len()];
    for (entry, key) in key_of_entry.iter().flatten().enumerate() {
        entry_of_key[*key] = entry as u64;
    }
    let keys = entry_of_row
        .into_iter()
        .map(|entry| Some(key_of_entry[entry?]? as u64))
        .collect();
    Ok((
        keys,
        super::compact_views(&take(&picked, &UInt64Array::from(entry_of_key), None)?)?,
    ))
}

/// The distinct items in order of appearance, and each item's place among them.
fn distinct<T: Copy + Eq + std::hash::Hash>(
    items: impl Iterator<Item = Option<T>>,
) -> (Vec<T>, Vec<Option<usize>>) {
    let (mut unique, mut known) = (Vec::new(), FastMap::default());
    let mut place_of = |item: T| {
        *known.entry(item).or_insert_with(|| {
            unique.push(item);
            unique.len() - 1
        })
    };
    let places = items.map(|item| item.map(&mut place_of)).collect();
    (unique, places)
}
