//! One type for a column that several files store differently, where that loses nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use datafusion::common::nested_struct::validate_data_type_compatibility;
use datafusion::common::{Result, plan_err};
use datafusion::object_store::ObjectMeta;

use super::categories::{DECLARED_KEYS, DECLARED_ORDERED};
use crate::parquet::notes::{LOGICAL_TYPE, POLARS_ENUM, dictionary};

/// How the entries start that give values their meaning, and so must not spread to other values.
const TYPE_ENTRIES: [&str; 5] = [
    "ARROW:extension:",
    "adjusted_to_utc",
    DECLARED_ORDERED,
    LOGICAL_TYPE,
    POLARS_ENUM,
];
const POLARS_CATEGORICAL: &str = "_PL_CATEGORICAL";

/// What becomes of a column's metadata.
#[derive(Clone, Copy, PartialEq)]
pub enum Metadata {
    /// Only the entries that all files share are kept.
    Shared,
    /// Every entry is kept, or else the files conflict.
    Whole,
}

/// The columns of all `files`, each of which has one of `schemas`.
pub fn columns(files: &[ObjectMeta], schemas: &[Schema], metadata: Metadata) -> Result<Fields> {
    let mut columns: Vec<(Field, Vec<(&ObjectMeta, &Field)>)> = vec![];
    let mut places = HashMap::new();
    for (file, schema) in files.iter().zip(schemas) {
        let mut names = HashSet::new();
        for field in schema.fields() {
            let (name, here) = (field.name(), &file.location);
            if !names.insert(name) {
                return plan_err!("/{here} has two columns named '{name}'");
            }
            let place = *places.entry(name).or_insert_with(|| {
                columns.push((Field::clone(field), vec![]));
                columns.len() - 1
            });
            let (merged, earlier) = &mut columns[place];
            match common_field(merged, field, metadata) {
                Ok(common) => *merged = common,
                Err(conflict) => {
                    let mut conflicts = earlier.iter().filter_map(|(file, other)| {
                        Some((*file, common_field(other, field, metadata).err()?))
                    });
                    let (other, [old, new]) = conflicts.next().unwrap_or((earlier[0].0, conflict));
                    let there = &other.location;
                    return plan_err!(
                        "the column '{name}' has {old} in /{there}, and {new} in /{here}"
                    );
                }
            }
            earlier.push((file, field));
        }
    }
    let fields = columns.into_iter().map(|(field, files_with_it)| {
        let is_nullable = field.is_nullable() || files_with_it.len() < files.len();
        field.with_nullable(is_nullable)
    });
    Ok(fields.collect())
}

/// What each of two fields has that the other cannot have.
type Conflict = [String; 2];

fn common_field(a: &Field, b: &Field, metadata: Metadata) -> Result<Field, Conflict> {
    let common = match (a.data_type(), b.data_type()) {
        _ if a == b => return Ok(a.clone()),
        (DataType::Null, _) => return Ok(b.clone().with_name(a.name()).with_nullable(true)),
        (_, DataType::Null) => return Ok(a.clone().with_nullable(true)),
        (of_a, of_b) => common_type(of_a, of_b, metadata)?,
    };
    // The scan casts each file, and cannot add a struct's fields inside every kind of list.
    let casts = |own: &Field| {
        validate_data_type_compatibility(own.name(), own.data_type(), &common).is_ok()
    };
    if !casts(a) || !casts(b) {
        return Err(describe_types(a.data_type(), b.data_type()));
    }
    Ok(a.clone()
        .with_data_type(common)
        .with_nullable(a.is_nullable() || b.is_nullable())
        .with_metadata(common_metadata(a, b, metadata)?))
}

fn common_metadata(
    a: &Field,
    b: &Field,
    metadata: Metadata,
) -> Result<HashMap<String, String>, Conflict> {
    let mut common = HashMap::new();
    for (key, value) in a.metadata().iter().chain(b.metadata()) {
        let values = [a, b].map(|field| field.metadata().get(key));
        let is_type = TYPE_ENTRIES.iter().any(|start| key.starts_with(start));
        let kept = match values {
            [of_a, of_b] if of_a == of_b => Some(value.clone()),
            _ if key == DECLARED_KEYS => common_keys(values),
            _ if metadata == Metadata::Shared || key.starts_with(POLARS_CATEGORICAL) => None,
            [None, _] | [_, None] if !is_type => Some(value.clone()),
            _ => return Err(describe_entries(key, values)),
        };
        common.extend(kept.map(|kept| (key.clone(), kept)));
    }
    Ok(common)
}

fn common_keys([a, b]: [Option<&String>; 2]) -> Option<String> {
    Some(common_integer(&a?.parse().ok()?, &b?.parse().ok()?)?.to_string())
}

fn describe_types(a: &DataType, b: &DataType) -> Conflict {
    [a, b].map(|data_type| format!("the type {data_type}"))
}

fn describe_entries(key: &str, values: [Option<&String>; 2]) -> Conflict {
    let [a, b] = values.map(|value| value.map_or("", String::as_str));
    let excerpts = around_difference(a, b);
    [0, 1].map(|side| match (key, values[side].map(|_| &excerpts[side])) {
        (DECLARED_ORDERED, Some(_)) => "ordered categories".into(),
        (DECLARED_ORDERED, None) => "no ordered categories".into(),
        (LOGICAL_TYPE, Some(value)) => format!("the logical type {value}"),
        (LOGICAL_TYPE, None) => "no logical type".into(),
        (_, Some(value)) => format!("the metadata {key} = '{value}'"),
        (_, None) => format!("no metadata {key}"),
    })
}

/// A part of each text, around the first place where they differ.
pub fn around_difference(a: &str, b: &str) -> [String; 2] {
    const BEFORE: usize = 40;
    let skipped = a
        .chars()
        .zip(b.chars())
        .take_while(|(a, b)| a == b)
        .count()
        .saturating_sub(BEFORE);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    [a, b].map(|text| {
        let mut rest = text.chars().skip(skipped);
        let part = String::from_iter(rest.by_ref().take(2 * BEFORE));
        format!("{}{part}{}", mark(skipped > 0), mark(rest.next().is_some()))
    })
}

fn common_type(a: &DataType, b: &DataType, metadata: Metadata) -> Result<DataType, Conflict> {
    use DataType::*;
    let child = |a: &FieldRef, b: &FieldRef| common_field(a, b, metadata).map(Arc::new);
    let conflict = || describe_types(a, b);
    Ok(match (a, b) {
        _ if a == b => a.clone(),
        (Dictionary(a_keys, a), Dictionary(b_keys, b)) => dictionary(
            &common_integer(a_keys, b_keys).unwrap_or(Int64),
            &common_type(a, b, metadata)?,
        ),
        (Dictionary(_, a), b) => common_type(a, b, metadata)?,
        (a, Dictionary(_, b)) => common_type(a, b, metadata)?,
        (Struct(a), Struct(b)) => Struct(common_children(a, b, metadata)?),
        (FixedSizeList(a, a_size), FixedSizeList(b, b_size)) if a_size == b_size => {
            FixedSizeList(child(a, b)?, *a_size)
        }
        (List(a) | FixedSizeList(a, _), List(b) | FixedSizeList(b, _)) => List(child(a, b)?),
        (
            List(a) | LargeList(a) | FixedSizeList(a, _),
            List(b) | LargeList(b) | FixedSizeList(b, _),
        ) => LargeList(child(a, b)?),
        // Writers give the key and the value different names.
        (Map(a, is_sorted), Map(b, is_b_sorted)) if is_sorted == is_b_sorted => {
            let (Struct(of_a), Struct(of_b)) = (a.data_type(), b.data_type()) else {
                return Err(conflict());
            };
            let pairs = of_a.iter().zip(of_b).map(|(a, b)| child(a, b));
            let entries = Struct(pairs.collect::<Result<_, _>>()?);
            Map(Field::clone(a).with_data_type(entries).into(), *is_sorted)
        }
        _ => common_leaf(a, b).ok_or_else(conflict)?,
    })
}

fn common_children(a: &Fields, b: &Fields, metadata: Metadata) -> Result<Fields, Conflict> {
    let only_in_b = b.iter().filter(|child| a.find(child.name()).is_none());
    let children = a.iter().chain(only_in_b);
    children
        .map(|child| match (a.find(child.name()), b.find(child.name())) {
            (Some((_, a)), Some((_, b))) => common_field(a, b, metadata)
                .map_err(|conflict| conflict.map(|what| format!("{what} for '{}'", a.name()))),
            _ => Ok(Field::clone(child).with_nullable(true)),
        })
        .collect()
}

fn common_leaf(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let wider = || std::cmp::max_by_key(a, b, |it| it.primitive_width()).clone();
    Some(match (a, b) {
        (Utf8 | Utf8View, Utf8 | Utf8View) => Utf8,
        (Binary | BinaryView, Binary | BinaryView) => Binary,
        (Utf8 | Utf8View | LargeUtf8, Utf8 | Utf8View | LargeUtf8) => LargeUtf8,
        (Binary | BinaryView | LargeBinary, Binary | BinaryView | LargeBinary) => LargeBinary,
        _ if a.is_floating() && b.is_floating() => wider(),
        (Decimal128(a, scale), Decimal128(b, other)) if scale == other => {
            Decimal128(*a.max(b), *scale)
        }
        (Timestamp(a, zone), Timestamp(b, other)) if is_same_zone(zone, other) => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) => match *a.max(b) {
            unit @ (TimeUnit::Second | TimeUnit::Millisecond) => Time32(unit),
            unit => Time64(unit),
        },
        (Date32 | Date64, Date32 | Date64) => Date64,
        _ => common_integer(a, b)?,
    })
}

fn common_integer(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    if !a.is_integer() || !b.is_integer() {
        return None;
    }
    let is_signed = a.is_signed_integer() || b.is_signed_integer();
    let width = |it: &DataType| {
        Some(it.primitive_width()? << u8::from(is_signed && it.is_unsigned_integer()))
    };
    let candidates = match is_signed {
        true => [Int8, Int16, Int32, Int64],
        false => [UInt8, UInt16, UInt32, UInt64],
    };
    let needed = width(a).max(width(b));
    (candidates.into_iter()).find(|it| it.primitive_width() == needed)
}

fn is_same_zone(a: &Option<Arc<str>>, b: &Option<Arc<str>>) -> bool {
    let is_utc =
        |zone: &Option<Arc<str>>| matches!(zone.as_deref(), Some("UTC" | "Etc/UTC" | "+00:00"));
    a == b || (is_utc(a) && is_utc(b))
}
