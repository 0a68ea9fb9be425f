//! Walks of nested types and arrays, in the order of Parquet's leaf columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::Result;
use datafusion::parquet::schema::types::SchemaDescriptor;

use crate::columns::{children, with_children};

/// `field`, with `change` applied to each field right inside it.
pub fn map_children(
    field: &Field,
    change: &mut dyn FnMut(&Field) -> Result<Field>,
) -> Result<Field> {
    if !field.data_type().is_nested() {
        return Ok(field.clone());
    }
    let changed = children(field.data_type()).into_iter();
    let changed: Vec<_> = changed
        .map(|child| change(&child).map(Arc::new))
        .collect::<Result<_>>()?;
    let data_type = with_children(field.data_type(), changed);
    Ok(field.clone().with_data_type(data_type))
}

/// `field`, with `change` applied to each of its leaves.
pub fn map_leaves(field: &Field, change: &mut dyn FnMut(&Field) -> Result<Field>) -> Result<Field> {
    match field.data_type().is_nested() {
        true => map_children(field, &mut |child| map_leaves(child, change)),
        false => change(field),
    }
}

/// `schema`, with `change` applied to each of its columns.
pub fn map_columns(schema: &Schema, change: impl FnMut(&Field) -> Result<Field>) -> Result<Schema> {
    let fields = schema.fields().iter().map(AsRef::as_ref).map(change);
    let fields = fields.collect::<Result<Vec<_>>>()?;
    Ok(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// The values of each leaf of `array`. Those of a list include any that a slice leaves out.
pub fn leaves(array: &ArrayRef) -> Vec<ArrayRef> {
    if let Some(fields) = array.as_struct_opt() {
        return fields.columns().iter().flat_map(leaves).collect();
    }
    if !array.data_type().is_nested() {
        return vec![array.clone()];
    }
    let data = array.to_data();
    let children = data.child_data().iter().cloned().map(make_array);
    children.flat_map(|child| leaves(&child)).collect()
}

/// The places of a column's leaves among those of a file.
pub fn leaf_range(file: &SchemaDescriptor, column: usize) -> Range<usize> {
    // A binary search, since the writer asks for every chunk and a table may have thousands of columns.
    let leaves = file.columns();
    let first_leaf = |column| {
        leaves.partition_point(|leaf| {
            let place = leaves.element_offset(leaf).expect("it is one of them");
            file.get_column_root_idx(place) < column
        })
    };
    first_leaf(column)..first_leaf(column + 1)
}

/// `schema`, with no metadata on itself or on its columns. That of nested fields is part of a type.
pub fn without_metadata(schema: &Schema) -> Schema {
    let bare = |column: &FieldRef| column.as_ref().clone().with_metadata(Default::default());
    Schema::new(Vec::from_iter(schema.fields().iter().map(bare)))
}
