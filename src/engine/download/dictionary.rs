//! Gathers dictionaries. Arrow's `interleave` takes quadratic time on many of them, repeats their
//! values, and can panic when the keys overflow.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, UInt64Array, downcast_dictionary_array, make_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::{CastOptions, cast_with_options, interleave, take};
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

use super::host_gather::gather;

type Picks<'a> = &'a [(usize, usize)];

pub(super) fn holds_dictionary(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(..) => true,
        DataType::Struct(fields) => fields
            .iter()
            .any(|field| holds_dictionary(field.data_type())),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => holds_dictionary(item.data_type()),
        _ => false,
    }
}

pub(super) fn gather_holding_dictionary(
    sources: &[&dyn Array],
    picks: Picks<'_>,
) -> Result<ArrayRef, ArrowError> {
    let data_type = sources[0].data_type();
    if let DataType::Dictionary(key_type, _) = data_type {
        return gather_dictionary(sources, picks, key_type);
    }
    let mut child_picks = Vec::new();
    let mut ends = vec![0];
    for &(source, row) in picks {
        child_picks.extend(child_rows(sources[source], row).map(|child_row| (source, child_row)));
        ends.push(child_picks.len() as i64);
    }
    let offsets = match data_type {
        DataType::LargeList(_) => Some(Buffer::from_vec(ends)),
        DataType::List(_) | DataType::Map(..) => {
            let ends: Result<Vec<_>, _> = ends.into_iter().map(i32::try_from).collect();
            Some(Buffer::from_vec(ends.map_err(|_| {
                ArrowError::OffsetOverflowError(child_picks.len())
            })?))
        }
        _ => None,
    };
    let children: Vec<_> = sources.iter().map(|source| children(*source)).collect();
    let gather_child = |child: usize| {
        let sources: Vec<_> = children.iter().map(|of_source| of_source[child]).collect();
        Ok(gather(&sources, &child_picks)?.into_data())
    };
    let child_data = (0..children[0].len())
        .map(gather_child)
        .collect::<Result<_, ArrowError>>()?;
    let nulls: NullBuffer = picks
        .iter()
        .map(|&(source, row)| sources[source].is_valid(row))
        .collect();
    let builder = ArrayData::builder(data_type.clone())
        .len(picks.len())
        .nulls(Some(nulls));
    Ok(make_array(
        builder
            .add_buffers(offsets)
            .child_data(child_data)
            .build()?,
    ))
}

fn children(array: &dyn Array) -> Vec<&dyn Array> {
    match array.data_type() {
        DataType::List(_) => vec![array.as_list::<i32>().values()],
        DataType::LargeList(_) => vec![array.as_list::<i64>().values()],
        DataType::FixedSizeList(..) => vec![array.as_fixed_size_list().values()],
        DataType::Map(..) => vec![array.as_map().entries()],
        _ => array
            .as_struct()
            .columns()
            .iter()
            .map(AsRef::as_ref)
            .collect(),
    }
}

fn child_rows(array: &dyn Array, row: usize) -> Range<usize> {
    fn between<O: ArrowNativeType>(offsets: &[O], row: usize) -> Range<usize> {
        offsets[row].as_usize()..offsets[row + 1].as_usize()
    }
    match array.data_type() {
        DataType::List(_) => between(array.as_list::<i32>().value_offsets(), row),
        DataType::LargeList(_) => between(array.as_list::<i64>().value_offsets(), row),
        DataType::Map(..) => between(array.as_map().value_offsets(), row),
        DataType::FixedSizeList(_, size) => row * size.as_usize()..(row + 1) * size.as_usize(),
        _ => row..row + 1,
    }
}

fn gather_dictionary(
    sources: &[&dyn Array],
    picks: Picks<'_>,
    key_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    let values: Vec<_> = sources
        .iter()
        .map(|source| source.as_any_dictionary().values().as_ref())
        .collect();
    let first_values = values[0].to_data();
    let (keys, values) = if values
        .iter()
        .all(|other| other.to_data().ptr_eq(&first_values))
    {
        let keys: Vec<_> = sources
            .iter()
            .map(|source| source.as_any_dictionary().keys())
            .collect();
        (interleave(&keys, picks)?, make_array(first_values))
    } else {
        let (keys, values) = merge(sources, &values, picks)?;
        // This fails if the keys overflow, and the caller then takes fewer rows.
        (
            cast_with_options(
                &keys,
                key_type,
                &CastOptions {
                    safe: false,
                    ..CastOptions::default()
                },
            )?,
            values,
        )
    };
    let builder = keys
        .into_data()
        .into_builder()
        .data_type(sources[0].data_type().clone());
    // SAFETY: each valid key is an index into these values. A check would read all of a shared
    // dictionary again for every batch.
    Ok(make_array(unsafe {
        builder
            .child_data(vec![values.into_data()])
            .build_unchecked()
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
    let (mut unique, mut known) = (Vec::new(), HashMap::new());
    let mut place_of = |item: T| {
        *known.entry(item).or_insert_with(|| {
            unique.push(item);
            unique.len() - 1
        })
    };
    let places = items.map(|item| item.map(&mut place_of)).collect();
    (unique, places)
}
