//! Carries the categories of a table in memory through a query, as the readers do a file's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::lineage;
use super::origin::with_origins;
use crate::parquet::notes::{self, CategoryNote, can_count};
use crate::parquet::stored::with_wide_keys;
use crate::table::Table;

/// `table`, with the values of each ordered dictionary of strings noted in its field's metadata.
///
/// DataFusion's operators merge dictionaries in the order of the rows. The note lets the Parquet
/// writer and [`with_notes_applied`] put the categories back in theirs. Keys that a merge
/// could overflow are widened.
pub fn with_categories_noted(table: &Table) -> Result<Table> {
    let mut fields = table.schema().fields().to_vec();
    for (column, field) in fields.iter_mut().enumerate() {
        let DataType::Dictionary(keys, values) = field.data_type() else {
            continue;
        };
        let all = dictionaries(table, column);
        let is_ordered = values.is_string() && field.dict_is_ordered() == Some(true);
        let total = all.iter().map(|values| values.len()).sum();
        if let Some(note) = is_ordered
            .then(|| CategoryNote::merge(keys, &all, true))
            .flatten()
        {
            *field = note.note_on(field.as_ref().clone()).into();
        } else if all.len() > 1 && !can_count(keys, total) {
            *field = with_wide_keys(field).into();
        }
    }
    let schema = Schema::new_with_metadata(fields.clone(), table.schema().metadata().clone());
    with_schema(table, schema, |column, values| {
        Ok(cast(values, fields[column].data_type())?)
    })
}

/// The `result` of `query`, with its categories in their order again. It has the metadata of
/// its files and tables, less what the query has made false.
pub fn with_notes_applied(result: &Table, query: &LogicalPlan) -> Result<Table> {
    let noted = with_origins(result.schema(), &lineage::origins(query))?;
    let plain = notes::without_notes(&noted)?;
    let (mut fields, mut recoded) = (plain.fields().to_vec(), HashMap::new());
    for (column, noted) in noted.fields().iter().enumerate() {
        let Some(categories) = CategoryNote::of(noted) else {
            continue;
        };
        let batches = result.batches().iter();
        let arrays = batches.map(|batch| categories.recode(batch.column(column)));
        // An INSERT can have brought other values.
        fields[column] = match arrays.collect::<Result<Vec<_>>>() {
            Ok(arrays) => {
                recoded.insert(column, arrays.into_iter());
                categories.field(&fields[column]).into()
            }
            Err(_) => notes::uncategorized(&fields[column])?.into(),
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
