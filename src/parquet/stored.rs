//! The type in which each column is stored: the nearest that pyarrow, Polars and DuckDB all read.
//!
//! The `parquet` crate takes more than that. On some types it panics, and others it writes wrongly
//! or as bare integers.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Date64Type, Field, IntervalUnit, Schema, TimeUnit};
use datafusion::common::{DataFusionError, Result, exec_err, not_impl_err, plan_err};
use datafusion::parquet::arrow::ArrowSchemaConverter;
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::fields::{leaves, map_children, map_columns, map_leaves};
use super::notes::{self, CategoryNote, dictionary};
use crate::columns::holds_type;

/// `schema` as it is stored, still with its notes.
///
/// With `keeps_units`, units of time are left as they are, since a file added to a table must match
/// its other files.
pub fn schema(schema: &Schema, keeps_units: bool) -> Result<Schema> {
    let mut names = HashSet::new();
    map_columns(schema, |column| {
        let name = column.name();
        if !names.insert(name.clone()) {
            return plan_err!("a Parquet file cannot have two columns named '{name}'");
        }
        match CategoryNote::of(column) {
            Some(categories) => Ok(categories.field(column)),
            None => field(column, keeps_units).map_err(|error| in_column(name, error)),
        }
    })
}

pub fn in_column(name: &str, error: DataFusionError) -> DataFusionError {
    error.context(format!("cannot write the column '{name}' to Parquet"))
}

fn field(input: &Field, keeps_units: bool) -> Result<Field> {
    use DataType::*;
    let as_type = |data_type: &DataType| input.clone().with_data_type(data_type.clone());
    let nearest = match input.data_type() {
        Dictionary(_, values) if values.is_string() => return Ok(with_wide_keys(input)),
        Dictionary(_, values) => as_type(values),
        RunEndEncoded(_, values) => {
            as_type(values.data_type()).with_nullable(input.is_nullable() || values.is_nullable())
        }
        ListView(item) => as_type(&List(item.clone())),
        LargeListView(item) => as_type(&LargeList(item.clone())),
        Timestamp(TimeUnit::Second, zone) if !keeps_units => {
            as_type(&Timestamp(TimeUnit::Millisecond, zone.clone()))
        }
        // The instants stay the same.
        Timestamp(unit, _) if is_rare(input.data_type()) && !notes::has_logical_type(input) => {
            as_type(&Timestamp(*unit, Some("UTC".into())))
        }
        Time32(TimeUnit::Second) if !keeps_units => as_type(&Time32(TimeUnit::Millisecond)),
        Date64 if !keeps_units => as_type(&Date32),
        Decimal256(precision @ ..=38, scale) => as_type(&Decimal128(*precision, *scale)),
        other if is_unstorable(other) => return not_impl_err!("Parquet has no type for {other}"),
        // A copy of a file that has such a column is no less readable than that file.
        other if is_rare(other) && !notes::has_logical_type(input) => {
            return not_impl_err!(
                "Polars cannot read a file with the type {other}. Cast it, or SET gpu_sort.mode = \
                 'off' for DataFusion's writer"
            );
        }
        _ => return map_children(input, &mut |child| field(child, keeps_units)),
    };
    field(&nearest, keeps_units)
}

/// Whether Parquet has the type, and some of its readers do not.
pub fn is_rare(data_type: &DataType) -> bool {
    match data_type {
        // Polars takes only those offsets that are also named zones.
        DataType::Timestamp(_, Some(zone)) if zone.starts_with(['+', '-']) => {
            let hours = zone
                .strip_suffix(":00")
                .and_then(|hours| hours.parse().ok());
            !matches!(hours, Some(-12i8..=14))
        }
        other => matches!(other, DataType::Interval(_) | DataType::Decimal256(39.., _)),
    }
}

/// `schema` as a file declares it. pyarrow can neither filter nor sort views, which DataFusion
/// makes of all the strings that it reads.
pub fn without_views(schema: &Schema) -> Result<Schema> {
    let mut plain = |leaf: &Field| Ok(leaf.clone().with_data_type(unviewed(leaf.data_type())));
    map_columns(schema, |column| map_leaves(column, &mut plain))
}

fn unviewed(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    }
}

fn is_unstorable(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Union(..) | Interval(IntervalUnit::MonthDayNano) | FixedSizeBinary(0) => true,
        Struct(fields) => fields.is_empty(),
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            *scale < 0
        }
        _ => false,
    }
}

/// A dictionary that claims no order, and whose keys cannot overflow when it meets other values.
pub fn with_wide_keys(field: &Field) -> Field {
    let DataType::Dictionary(keys, values) = field.data_type() else {
        return field.clone();
    };
    let keys = match keys.as_ref() {
        DataType::Int8 | DataType::Int16 => &DataType::Int32,
        DataType::UInt8 | DataType::UInt16 => &DataType::UInt32,
        wide => wide,
    };
    // Parquet's reader and writer take no dictionary of views.
    let wide = field
        .clone()
        .with_data_type(dictionary(keys, &unviewed(values)));
    wide.with_dict_is_ordered(false)
}

/// The values of `array` in the type of `stored`. It fails rather than change one.
pub fn values(array: &ArrayRef, stored: &Field) -> Result<ArrayRef> {
    if !stored.is_nullable() && array.logical_null_count() > 0 {
        return exec_err!("it holds a null, and its field is not nullable");
    }
    if array.data_type() == stored.data_type() {
        return Ok(array.clone());
    }
    // A cast would convert all of a large dictionary for each batch, so take the values first. That
    // is not done for run-end values, whose nulls `take` loses.
    let is_runs = |values: &ArrayRef| matches!(values.data_type(), DataType::RunEndEncoded(..));
    let array = match array.as_any_dictionary_opt() {
        Some(coded) if coded.values().len() > array.len() && !is_runs(coded.values()) => {
            take(coded.values(), coded.keys(), None)?
        }
        _ => array.clone(),
    };
    if holds_type(array.data_type(), |inner| *inner == DataType::Date64) {
        leaves(&array).iter().try_for_each(check_whole_days)?;
    }
    let exact = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(&array, stored.data_type(), &exact)?)
}

fn check_whole_days(leaf: &ArrayRef) -> Result<()> {
    const DAY: i64 = 86_400_000;
    let dates = leaf.as_primitive_opt::<Date64Type>().into_iter().flatten();
    match dates.flatten().find(|date| date % DAY != 0) {
        Some(_) => exec_err!("it holds a date with a time of day: cast it to a timestamp"),
        None => Ok(()),
    }
}

/// The Parquet schema for the `stored` one, with the logical types of its notes.
pub fn parquet_schema(stored: &Schema) -> Result<SchemaDescriptor> {
    let root = ArrowSchemaConverter::new()
        .convert(stored)?
        .root_schema_ptr();
    let columns = Field::new_struct("", stored.fields().clone(), false);
    Ok(SchemaDescriptor::new(annotated(&root, &columns)?))
}

fn annotated(node: &TypePtr, field: &Field) -> Result<TypePtr> {
    let info = node.get_basic_info();
    let id = info.has_id().then(|| info.id());
    let noted = notes::logical_type(field);
    if node.is_primitive() {
        let physical = match field.data_type() {
            DataType::Timestamp(..) if notes::is_int96(field) => PhysicalType::INT96,
            _ if noted.is_some() => node.get_physical_type(),
            _ => return Ok(node.clone()),
        };
        let leaf = Type::primitive_type_builder(node.name(), physical)
            .with_repetition(info.repetition())
            .with_logical_type(noted)
            .with_id(id);
        return Ok(leaf.build()?.into());
    }
    let children: Vec<Field> = match field.data_type() {
        DataType::Struct(fields) => fields.iter().map(|child| child.as_ref().clone()).collect(),
        DataType::Map(entries, _) => vec![entries.as_ref().clone()],
        // Parquet has a repeated group between a list and its item.
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            vec![Field::new_struct("", vec![item.clone()], false)]
        }
        _ => return Ok(node.clone()),
    };
    let children = node.get_fields().iter().zip(&children);
    let children = children.map(|(node, field)| annotated(node, field));
    let mut group = Type::group_type_builder(node.name())
        .with_fields(children.collect::<Result<_>>()?)
        .with_logical_type(noted.or_else(|| info.logical_type_ref().cloned()))
        .with_id(id);
    if info.has_repetition() {
        group = group.with_repetition(info.repetition());
    }
    Ok(Arc::new(group.build()?))
}
