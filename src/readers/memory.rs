//! Carries the categories of a table in memory through a query, as the readers do a file's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;

use crate::parquet::notes::{self, CategoryNote};
use crate::table::Table;

/// `table`, with the values of each ordered dictionary of strings noted in its field's metadata.
///
/// DataFusion's operators merge dictionaries in the order of the rows. The note lets the Parquet
/// writer and [`with_notes_applied`] put the categories back in theirs.
pub fn with_categories_noted(table: &Table) -> Result<Table> {
    let mut fields = table.schema().fields().to_vec();
    for (column, field) in fields.iter_mut().enumerate() {
        if let DataType::Dictionary(keys, values) = field.data_type()
            && values.is_string()
            && field.dict_is_ordered() == Some(true)
            && let Some(categories) = CategoryNote::merge(keys, &dictionaries(table, column), true)
        {
            *field = categories.note_on(field.as_ref().clone()).into();
        }
    }
    let schema = Schema::new_with_metadata(fields, table.schema().metadata().clone());
    with_schema(table, schema, |_, values| Ok(values.clone()))
}

/// A query's result with its categories in their order again, and no notes in its metadata.
pub fn with_notes_applied(result: &Table) -> Result<Table> {
    let plain = notes::without_notes(result.schema())?;
    let (mut fields, mut recoded) = (plain.fields().to_vec(), HashMap::new());
    for (column, noted) in result.schema().fields().iter().enumerate() {
        let Some(categories) = CategoryNote::of(noted) else {
            continue;
        };
        let batches = result.batches().iter();
        let arrays = batches.map(|batch| categories.recode(batch.column(column)));
        // A function such as `lag` keeps its argument's note, and can bring other values.
        fields[column] = match arrays.collect::<Result<Vec<_>>>() {
            Ok(arrays) => {
                recoded.insert(column, arrays.into_iter());
                categories.field(&fields[column]).into()
            }
            Err(_) => fields[column]
                .as_ref()
                .clone()
                .with_dict_is_ordered(false)
                .into(),
        };
    }
    let schema = Schema::new_with_metadata(fields.clone(), plain.metadata);
    with_schema(result, schema, |column, values| {
        match recoded.get_mut(&column).and_then(Iterator::next) {
            Some(recoded) => Ok(recoded),
            // Only the metadata of nested fields can differ.
            None => Ok(cast(values, fields[column].data_type())?),
        }
    })
}

fn dictionaries(table: &Table, column: usize) -> Vec<ArrayRef> {
    let batches = table.batches().iter();
    let all = batches.map(|batch| batch.column(column).as_any_dictionary().values().clone());
    let mut all = Vec::from_iter(all);
    all.dedup_by(|a, b| a.to_data().ptr_eq(&b.to_data()));
    all
}

fn with_schema(
    table: &Table,
    schema: Schema,
    mut convert: impl FnMut(usize, &ArrayRef) -> Result<ArrayRef>,
) -> Result<Table> {
    if schema == **table.schema() {
        return Ok(table.clone());
    }
    let schema = Arc::new(schema);
    let batches = table.batches().iter().map(|batch| {
        let columns = batch.columns().iter().enumerate();
        let columns = columns.map(|(column, values)| convert(column, values));
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let columns = columns.collect::<Result<_>>()?;
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            columns,
            &rows,
        )?)
    });
    Table::try_new(schema.clone(), batches.collect::<Result<_>>()?)
}
