//! Gives the columns of a result the metadata of their source tables, where it is still true.
//!
//! A file's metadata stays out of the plan, since DataFusion fails on a union, a cross join or a
//! recursive query whose inputs differ in it.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::common::Result;

use crate::parquet::fields::{map_children, map_columns};
use crate::parquet::notes::{self, GEO};
use crate::parquet::pandas;

/// Where the values of a result's column come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// All are from this column of this table, as the table describes them.
    Source { field: FieldRef, table: SchemaRef },
    /// An expression made them, and any metadata of the field is that expression's.
    Computed,
    /// The field has the metadata of one column, and values from elsewhere.
    Mixed,
}

/// The origins of `columns` in a `table` that has those of the same names.
pub fn of_columns(columns: &Schema, table: &SchemaRef) -> Vec<Origin> {
    let fields = table.fields().iter().map(|field| (field.name(), field));
    let fields = HashMap::<_, _>::from_iter(fields);
    let origin = |column: &FieldRef| match fields.get(column.name()) {
        Some(&field) => Origin::Source {
            field: field.clone(),
            table: table.clone(),
        },
        None => Origin::Computed,
    };
    columns.fields().iter().map(origin).collect()
}

/// `schema`, with the metadata that holds for columns of these `origins`.
pub fn with_origins(schema: &Schema, origins: &[Origin]) -> Result<Schema> {
    fn bare(field: &Field) -> Result<Field> {
        let field = map_children(field, &mut bare)?.with_dict_is_ordered(false);
        Ok(field.with_metadata(HashMap::new()))
    }
    let mut each = origins.iter();
    let mut described = map_columns(schema, |column| match each.next() {
        Some(Origin::Source { field, .. }) if field.data_type() == column.data_type() => {
            let mut column = column.clone();
            column.metadata_mut().extend(field.metadata().clone());
            Ok(column)
        }
        Some(Origin::Mixed) => bare(column),
        _ => Ok(column.clone()),
    })?;
    described.metadata.remove(pandas::KEY);
    described.metadata.extend(true_entries(schema, origins));
    Ok(described)
}

/// The schema metadata of the first source table that has any, less what it says of changed
/// columns.
fn true_entries(result: &Schema, origins: &[Origin]) -> HashMap<String, String> {
    let sources = result.fields().iter().zip(origins);
    let sources = sources.filter_map(|(column, origin)| match origin {
        Origin::Source { field, table } if !table.metadata().is_empty() => {
            (field.name() == column.name()).then_some((field.name().as_str(), table))
        }
        _ => None,
    });
    let Some((_, table)) = sources.clone().next() else {
        return HashMap::new();
    };
    let unchanged = sources.filter_map(|(name, other)| (other == table).then_some(name));
    let unchanged = HashSet::<_>::from_iter(unchanged);
    let has_same_columns =
        [table.fields(), result.fields()].map(|all| all.len()) == [unchanged.len(); 2];

    let geo = notes::read(table.metadata(), GEO).unwrap_or_default();
    let mut geometries = geo["columns"].as_object().into_iter().flatten();
    let keeps_geometries =
        geometries.all(|(name, _)| unchanged.contains(&**name) || result.index_of(name).is_err());
    let mut entries = Schema::empty().with_metadata(table.metadata().clone());
    entries.metadata.retain(|key, _| match key.as_str() {
        pandas::KEY => true,
        GEO => keeps_geometries,
        _ => has_same_columns,
    });
    pandas::keep_columns(&mut entries.metadata, |name| unchanged.contains(name));
    notes::note_footer(&mut entries);
    entries.metadata
}
