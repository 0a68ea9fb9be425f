//! Orders keys as data frame libraries do, where that is not as Arrow's kernels do.
//!
//! An ordered dictionary goes by its categories, and floats are in [`FLOAT_ORDER`]. Both sorts apply
//! that to a plain float as they read it. Any other such key is replaced by a column made for it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Result};
use futures::TryStreamExt;

use super::data::{Table, in_parallel};
use crate::columns::{
    holds_ordered_dictionary, holds_type, rewrite, unshared_column, with_column,
    with_shared_dictionaries,
};
use crate::engine::SortKey;
use crate::keys::FloatOrder;

pub(super) const FLOAT_ORDER: FloatOrder = FloatOrder::Numeric;
/// The rows whose keys one task makes.
const SLICE_ROWS: usize = 1 << 16;

/// A table that is ready to be sorted.
pub(super) struct KeyedTable {
    /// The caller's rows.
    pub rows: Table,
    /// The same, followed by the columns that were made for keys.
    pub with_keys: Table,
    /// In terms of `with_keys`.
    pub keys: Vec<SortKey>,
}

impl KeyedTable {
    pub async fn new(table: &Table, keys: &[SortKey]) -> Result<Self> {
        let rows = with_shared_categories(table, keys)?;
        let schema = table.schema();
        let (mut fields, mut keys, mut sources) = (schema.fields().to_vec(), keys.to_vec(), vec![]);
        for key in &mut keys {
            let field = schema.field(key.column);
            if needs_own_column(field) {
                let empty = key_column(field, &new_empty_array(field.data_type()))?;
                sources.push(std::mem::replace(&mut key.column, fields.len()));
                fields.push(Field::new(field.name(), empty.data_type().clone(), true).into());
            }
        }
        if sources.is_empty() {
            let with_keys = rows.clone();
            return Ok(Self {
                rows,
                with_keys,
                keys,
            });
        }

        let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        let extended = schema.clone();
        let batches = in_parallel(rows.slices(SLICE_ROWS).collect(), move |slice| {
            let mut columns = slice.columns().to_vec();
            for &source in &sources {
                // A slice of a list would otherwise bring all items of the whole.
                let values = unshared_column(&slice, source)?;
                columns.push(key_column(extended.field(source), &values)?);
            }
            Ok(RecordBatch::try_new(extended.clone(), columns)?)
        });
        let with_keys = Table::new(schema, batches.try_collect().await?);
        Ok(Self {
            rows,
            with_keys,
            keys,
        })
    }
}

/// The table, where the batches of each ordered dictionary have the same categories.
fn with_shared_categories(table: &Table, keys: &[SortKey]) -> Result<Table> {
    let mut batches = table.batches().to_vec();
    let fields = table.schema().fields().iter().enumerate();
    for (column, field) in fields.filter(|(_, field)| holds_ordered_dictionary(field)) {
        match with_shared_dictionaries(field, &table.column(column)) {
            Ok(arrays) => {
                for (batch, array) in batches.iter_mut().zip(arrays) {
                    *batch = with_column(batch, column, array)?;
                }
            }
            Err(error) if keys.iter().any(|key| key.column == column) => {
                let context = format!("column '{}'", field.name());
                return Err(DataFusionError::from(error).context(context));
            }
            // A payload can keep the categories of each batch.
            Err(_) => {}
        }
    }
    Ok(Table::new(table.schema().clone(), batches))
}

fn needs_own_column(field: &Field) -> bool {
    let data_type = field.data_type();
    holds_ordered_dictionary(field)
        || (!data_type.is_floating() && holds_type(data_type, DataType::is_floating))
}

/// Values that Arrow's kernels put in the order that `array` is to have.
fn key_column(field: &Field, array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    rewrite(
        field,
        array,
        &mut |field, array| match field.dict_is_ordered() {
            Some(true) => {
                let codes = array.as_any_dictionary().keys().to_data().into_builder();
                Ok(Some(make_array(
                    codes.nulls(array.logical_nulls()).build()?,
                )))
            }
            // Only the values that these rows use.
            Some(false) if needs_own_column(field) => {
                let values = decoded(array)?;
                key_column(
                    &Field::new("values", values.data_type().clone(), true),
                    &values,
                )
                .map(Some)
            }
            _ => Ok(field
                .data_type()
                .is_floating()
                .then(|| FLOAT_ORDER.comparable(array))),
        },
    )
}

/// The value of each row of a dictionary. Any other array is returned as it is.
pub(super) fn decoded(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.as_any_dictionary_opt() {
        Some(dictionary) => take(dictionary.values(), dictionary.keys(), None),
        None => Ok(array.clone()),
    }
}
