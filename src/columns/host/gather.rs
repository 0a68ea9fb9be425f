//! Gathers rows from many arrays on the host.
//!
//! Arrow's `interleave` does most of it. On dictionaries it takes quadratic time, repeats their values
//! and can panic when the keys overflow, so a type that holds one is gathered here, child by child.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, GenericListViewArray, OffsetSizeTrait, RunArray,
    UInt64Array, UnionArray, downcast_dictionary_array, make_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::{CastOptions, cast_with_options, interleave, take};
use arrow::datatypes::{
    ArrowNativeType, DataType, Int16Type, Int32Type, Int64Type, RunEndIndexType, UnionFields,
    UnionMode,
};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

use crate::columns::distinct::distinct;
use crate::columns::types::holds_type;
use crate::columns::views::compact_views;

/// The source and the row of each value to gather.
type Picks<'a> = &'a [(usize, usize)];

/// As `interleave`, with a result that holds little besides what its rows use.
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

/// The same rows, without what a slice leaves out.
pub(crate) fn copy_of(array: &dyn Array) -> Result<ArrayRef, ArrowError> {
    gather(
        &[array],
        &Vec::from_iter((0..array.len()).map(|row| (0, row))),
    )
}

fn gather_dictionary(sources: &[&dyn Array], picks: Picks<'_>) -> Result<ArrayRef, ArrowError> {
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
        let entry_of = |&(source, row): &(usize, usize)| {
            let array = sources[source];
            let key = downcast_dictionary_array!(array => array.key(row), _ => None)?;
            Some((source, key))
        };
        let (keys, values) = merge_dictionaries(&values, picks.iter().map(entry_of))?;
        (Arc::new(keys) as _, values)
    };
    // SAFETY: each valid key is an index into these values.
    unsafe { with_keys(sources[0].data_type(), &keys, &values) }
}

/// A dictionary of `data_type`. Fails if the keys overflow its type, and a gather then takes fewer rows.
///
/// # Safety
/// Each valid key must be an index into `values`.
pub(in crate::columns) unsafe fn with_keys(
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

/// Keys into one dictionary that holds each picked value once. A pick of `None` gets a null key.
pub(super) fn merge_dictionaries(
    values: &[&dyn Array],
    picks: impl Iterator<Item = Option<(usize, usize)>>,
) -> Result<(UInt64Array, ArrayRef), ArrowError> {
    let (entries, entry_of_row) = distinct(picks);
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
        compact_views(&take(&picked, &UInt64Array::from(entry_of_key), None)?)?,
    ))
}

/// Fails if offsets or run ends overflow, and the caller then takes fewer rows.
fn gather_nested(sources: &[&dyn Array], picks: Picks<'_>) -> Result<ArrayRef, ArrowError> {
    match sources[0].data_type() {
        DataType::Union(fields, mode) => gather_union(sources, picks, fields, *mode),
        DataType::RunEndEncoded(ends, _) => match ends.data_type() {
            DataType::Int16 => gather_runs::<Int16Type>(sources, picks),
            DataType::Int32 => gather_runs::<Int32Type>(sources, picks),
            _ => gather_runs::<Int64Type>(sources, picks),
        },
        _ => gather_list_or_struct(sources, picks),
    }
}

fn gather_union(
    sources: &[&dyn Array],
    picks: Picks<'_>,
    fields: &UnionFields,
    mode: UnionMode,
) -> Result<ArrayRef, ArrowError> {
    let unions: Vec<_> = sources.iter().map(|source| source.as_union()).collect();
    let type_of = |&(source, row): &(usize, usize)| unions[source].type_id(row);
    let is_dense = mode == UnionMode::Dense;
    let mut offsets = vec![0; picks.len()];
    let gather_child = |(id, _)| {
        let mut child_picks = Vec::new();
        for (pick @ &(source, row), offset) in picks.iter().zip(&mut offsets) {
            if !is_dense || type_of(pick) == id {
                *offset = child_picks.len();
                child_picks.push((source, unions[source].value_offset(row)));
            }
        }
        let children: Vec<_> = unions.iter().map(|of| of.child(id).as_ref()).collect();
        gather(&children, &child_picks)
    };
    let children = fields.iter().map(gather_child).collect::<Result<_, _>>()?;
    let offsets = is_dense.then(|| narrowed::<i32>(&offsets)).transpose()?;
    let ids = picks.iter().map(type_of).collect();
    let union = UnionArray::try_new(fields.clone(), ids, offsets.map(Into::into), children)?;
    Ok(Arc::new(union))
}

fn gather_runs<R: RunEndIndexType>(
    sources: &[&dyn Array],
    picks: Picks<'_>,
) -> Result<ArrayRef, ArrowError> {
    let runs: Vec<&RunArray<R>> = sources.iter().map(|source| source.as_run()).collect();
    let run_of = |&(source, row): &(usize, usize)| (source, runs[source].get_physical_index(row));
    let picked_runs: Vec<_> = picks.iter().map(run_of).collect();
    let (mut child_picks, mut ends) = (Vec::new(), Vec::new());
    for same in picked_runs.chunk_by(PartialEq::eq) {
        child_picks.push(same[0]);
        ends.push(ends.last().unwrap_or(&0) + same.len());
    }
    let values: Vec<_> = runs.iter().map(|of| of.values().as_ref()).collect();
    let ends = ArrayData::builder(R::DATA_TYPE)
        .len(ends.len())
        .add_buffer(narrowed::<R::Native>(&ends)?);
    let children = vec![ends.build()?, gather(&values, &child_picks)?.into_data()];
    let builder = ArrayData::builder(sources[0].data_type().clone()).len(picks.len());
    Ok(make_array(builder.child_data(children).build()?))
}

fn gather_list_or_struct(sources: &[&dyn Array], picks: Picks<'_>) -> Result<ArrayRef, ArrowError> {
    let data_type = sources[0].data_type();
    let (mut child_picks, mut bounds) = (Vec::new(), vec![0]);
    for &(source, row) in picks {
        child_picks.extend(child_rows(sources[source], row).map(|child_row| (source, child_row)));
        bounds.push(child_picks.len());
    }
    let buffers = match data_type {
        DataType::List(_) | DataType::Map(..) => vec![narrowed::<i32>(&bounds)?],
        DataType::LargeList(_) => vec![narrowed::<i64>(&bounds)?],
        DataType::ListView(_) => offsets_and_sizes::<i32>(&bounds)?,
        DataType::LargeListView(_) => offsets_and_sizes::<i64>(&bounds)?,
        _ => Vec::new(),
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
        builder.buffers(buffers).child_data(child_data).build()?,
    ))
}

fn offsets_and_sizes<O: OffsetSizeTrait>(bounds: &[usize]) -> Result<Vec<Buffer>, ArrowError> {
    let sizes: Vec<_> = bounds.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let offsets = narrowed::<O>(bounds)?.slice_with_length(0, sizes.len() * size_of::<O>());
    Ok(vec![offsets, narrowed::<O>(&sizes)?])
}

fn narrowed<N: ArrowNativeType>(numbers: &[usize]) -> Result<Buffer, ArrowError> {
    let narrow = |&number| N::from_usize(number).ok_or(ArrowError::OffsetOverflowError(number));
    let numbers: Result<Vec<_>, _> = numbers.iter().map(narrow).collect();
    numbers.map(Buffer::from_vec)
}

fn children(array: &dyn Array) -> Vec<&dyn Array> {
    match array.data_type() {
        DataType::List(_) => vec![array.as_list::<i32>().values()],
        DataType::LargeList(_) => vec![array.as_list::<i64>().values()],
        DataType::ListView(_) => vec![array.as_list_view::<i32>().values()],
        DataType::LargeListView(_) => vec![array.as_list_view::<i64>().values()],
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
    fn viewed<O: OffsetSizeTrait>(list: &GenericListViewArray<O>, row: usize) -> Range<usize> {
        let start = list.value_offset(row).as_usize();
        start..start + list.value_size(row).as_usize()
    }
    match array.data_type() {
        DataType::List(_) => between(array.as_list::<i32>().value_offsets(), row),
        DataType::LargeList(_) => between(array.as_list::<i64>().value_offsets(), row),
        DataType::ListView(_) => viewed(array.as_list_view::<i32>(), row),
        DataType::LargeListView(_) => viewed(array.as_list_view::<i64>(), row),
        DataType::Map(..) => between(array.as_map().value_offsets(), row),
        DataType::FixedSizeList(_, size) => row * size.as_usize()..(row + 1) * size.as_usize(),
        _ => row..row + 1,
    }
}
