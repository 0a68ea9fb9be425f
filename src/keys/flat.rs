//! Gives a key of any type a flat column with the same order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, UInt64Array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Int16Type, Int32Type, Int64Type, RunEndIndexType};
use arrow::row::{RowConverter, SortField};

use crate::columns::{FlatColumn, Storage, holds_type};
use crate::{Error, Result};

/// The way from a key's type to a flat one.
///
/// Dictionaries and runs keep their shared values, so a long value is uploaded once a chunk.
/// Nested values take `arrow-row`'s format, whose bytes hold the direction and the place of nulls.
#[derive(Debug)]
pub(crate) struct Flattening {
    nested: Option<RowConverter>,
    pub data_type: DataType,
    pub storage: Storage,
    pub options: SortOptions,
}

impl Flattening {
    pub fn new(key_type: &DataType, options: SortOptions) -> Result<Self> {
        let value_type = match key_type {
            DataType::Dictionary(_, values) => values,
            DataType::RunEndEncoded(_, values) => values.data_type(),
            other => other,
        };
        if let Some(storage) = Storage::of(value_type) {
            return Ok(Self {
                nested: None,
                data_type: value_type.clone(),
                storage,
                options,
            });
        }
        if holds_type(value_type, |inner| matches!(inner, DataType::Union(..))) {
            return Err(Error::Unsupported(
                "a Union key has no single order in DataFusion".into(),
            ));
        }
        let converter = RowConverter::new(vec![SortField::new_with_options(
            value_type.clone(),
            options,
        )])
        .map_err(|_| Error::Unsupported(format!("a key of type {key_type} has no order")))?;
        let options = SortOptions {
            descending: false,
            ..options
        };
        Ok(Self {
            nested: Some(converter),
            data_type: DataType::LargeBinary,
            storage: Storage::Text,
            options,
        })
    }

    pub fn apply(&self, arrays: Vec<ArrayRef>) -> Result<FlatColumn> {
        let mut column = FlatColumn::new(arrays);
        let coded: Option<Vec<_>> = column
            .values
            .iter()
            .map(|array| shared_values(array))
            .collect();
        if let Some(coded) = coded {
            (column.values, column.codes) =
                join(&coded).map(|(values, codes)| (values, Some(codes)))?;
        }
        if let Some(converter) = &self.nested {
            for values in &mut column.values {
                let rows = converter.convert_columns(std::slice::from_ref(values))?;
                *values = Arc::new(LargeBinaryArray::from_iter_values(rows.iter()));
            }
        }
        Ok(column)
    }
}

/// The values of a dictionary or of runs, and each row's place among them.
type Coded = (ArrayRef, Vec<usize>);

fn shared_values(array: &dyn Array) -> Option<Coded> {
    fn runs<R: RunEndIndexType>(array: &dyn Array) -> Option<Coded> {
        let runs = array.as_run_opt::<R>()?;
        let first = runs.get_start_physical_index();
        let mut places = Vec::with_capacity(runs.len());
        for (run, end) in runs.run_ends().sliced_values().enumerate() {
            places.resize(
                arrow::datatypes::ArrowNativeType::as_usize(end),
                first + run,
            );
        }
        Some((Arc::clone(runs.values()), places))
    }
    match array.as_any_dictionary_opt() {
        // Every row is null, and needs some value to point at.
        Some(dictionary) if dictionary.values().is_empty() => Some((
            arrow::array::new_null_array(dictionary.values().data_type(), 1),
            vec![0; array.len()],
        )),
        Some(dictionary) => Some((
            Arc::clone(dictionary.values()),
            dictionary.normalized_keys(),
        )),
        None => runs::<Int16Type>(array)
            .or_else(|| runs::<Int32Type>(array))
            .or_else(|| runs::<Int64Type>(array)),
    }
}

/// Lists the values once for arrays that share them, and never more values than there are rows.
fn join(coded: &[Coded]) -> Result<(Vec<ArrayRef>, Vec<u32>)> {
    let (mut listed, mut codes, mut base) = (Vec::new(), Vec::new(), 0);
    for group in coded.chunk_by(|a, b| a.0.to_data().ptr_eq(&b.0.to_data())) {
        let mut values = Arc::clone(&group[0].0);
        let mut places: Vec<usize> = group
            .iter()
            .flat_map(|(_, places)| places)
            .copied()
            .collect();
        if values.len() > places.len() {
            let mut used = places.clone();
            used.sort_unstable();
            used.dedup();
            places
                .iter_mut()
                .for_each(|place| *place = used.partition_point(|other| other < place));
            values = take(
                &values,
                &UInt64Array::from_iter_values(used.iter().map(|place| *place as u64)),
                None,
            )?;
        }
        codes.extend(places.iter().map(|place| (base + place) as u32));
        base += values.len();
        listed.push(values);
    }
    Ok((listed, codes))
}
