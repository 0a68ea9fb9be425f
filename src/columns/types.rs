//! Walks the types and arrays that a column has inside it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;

/// Whether a type, or one at any depth inside it, is `wanted`.
pub(crate) fn holds_type(data_type: &DataType, wanted: fn(&DataType) -> bool) -> bool {
    let holds = |child: &FieldRef| holds_type(child.data_type(), wanted);
    wanted(data_type) || children(data_type).iter().any(holds)
}

/// Whether a field, or one at any depth inside it, is a dictionary whose values are in rank order.
#[cfg(feature = "datafusion")]
pub(crate) fn holds_ordered_dictionary(field: &Field) -> bool {
    let holds = |child: &FieldRef| holds_ordered_dictionary(child);
    field.dict_is_ordered() == Some(true) || children(field.data_type()).iter().any(holds)
}

/// `array`, with what `replace` gives for it or else for the arrays inside it, depth first.
///
/// A replacement has the same length, and may have another type.
pub(crate) fn rewrite(
    field: &Field,
    array: &ArrayRef,
    replace: &mut impl FnMut(&Field, &ArrayRef) -> Result<Option<ArrayRef>, ArrowError>,
) -> Result<ArrayRef, ArrowError> {
    if let Some(replacement) = replace(field, array)? {
        return Ok(replacement);
    }
    let data = array.to_data();
    let (mut rewritten, mut is_same) = (Vec::new(), true);
    for (field, child) in children(field.data_type()).iter().zip(data.child_data()) {
        let old = make_array(child.clone());
        let new = rewrite(field, &old, replace)?;
        is_same &= Arc::ptr_eq(&old, &new);
        rewritten.push(new.into_data());
    }
    if is_same {
        return Ok(Arc::clone(array));
    }
    let fields = children(array.data_type()).into_iter().zip(&rewritten);
    let fields =
        fields.map(|(field, child)| Field::clone(&field).with_data_type(child.data_type().clone()));
    let data_type = with_children(array.data_type(), fields.map(Arc::new).collect());
    let builder = data.into_builder().data_type(data_type);
    Ok(make_array(builder.child_data(rewritten).build()?))
}

/// The field of each child array, in Arrow's order.
pub(crate) fn children(data_type: &DataType) -> Vec<FieldRef> {
    let mut fields = Vec::new();
    map_children(data_type, |child| {
        Arc::clone(fields.push_mut(Arc::clone(child)))
    });
    fields
}

/// The same type, with these in place of its [`children`].
pub(crate) fn with_children(data_type: &DataType, fields: Vec<FieldRef>) -> DataType {
    let mut fields = fields.into_iter();
    map_children(data_type, |_| {
        fields.next().expect("each child has a field")
    })
}

fn map_children(data_type: &DataType, mut map: impl FnMut(&FieldRef) -> FieldRef) -> DataType {
    use DataType::{
        Dictionary, FixedSizeList, LargeList, LargeListView, List, ListView, Map, RunEndEncoded,
        Struct, Union,
    };
    match data_type {
        List(item) => List(map(item)),
        LargeList(item) => LargeList(map(item)),
        ListView(item) => ListView(map(item)),
        LargeListView(item) => LargeListView(map(item)),
        FixedSizeList(item, size) => FixedSizeList(map(item), *size),
        Map(entries, is_sorted) => Map(map(entries), *is_sorted),
        RunEndEncoded(ends, values) => RunEndEncoded(map(ends), map(values)),
        Struct(fields) => Struct(fields.iter().map(map).collect()),
        Union(fields, mode) => Union(fields.iter().map(|(id, of)| (id, map(of))).collect(), *mode),
        Dictionary(keys, values) => {
            let values = map(&Arc::new(Field::new("values", *values.clone(), true)));
            Dictionary(keys.clone(), Box::new(values.data_type().clone()))
        }
        leaf => leaf.clone(),
    }
}
