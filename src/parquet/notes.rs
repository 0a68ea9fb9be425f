//! Carries what Arrow's types cannot express, such as the order of categories, from the readers to
//! the writer.
//!
//! A note is an entry in the metadata of a field or a schema. Notes are never written to a file.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, StringArray, UInt32Array, UInt64Array, make_array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, exec_err};
use datafusion::parquet::basic::{EdgeInterpolationAlgorithm, LogicalType};
use serde_json::{Value, json};

use super::fields::{map_children, map_columns};
use super::pandas;
use crate::columns::merge_in_order;

const CATEGORIES: &str = "gpu_sort.categories";
pub const LOGICAL_TYPE: &str = "gpu_sort.logical_type";
const FOOTER: &str = "gpu_sort.footer";

/// GeoParquet's entry, whose readers skip the columns that are gone.
pub const GEO: &str = "geo";
/// How the entry starts in which Polars lists the values of an `Enum`.
pub const POLARS_ENUM: &str = "_PL_ENUM_VALUES";

pub fn read(metadata: &HashMap<String, String>, key: &str) -> Option<Value> {
    serde_json::from_str(metadata.get(key)?).ok()
}

fn noted(mut field: Field, key: &str, note: &Value) -> Field {
    field.metadata_mut().insert(key.into(), note.to_string());
    field
}

/// The values of a dictionary of strings, in their order and with those that no row has.
///
/// Arrow's kernels merge dictionaries in the order of the rows, so a sort loses both.
#[derive(Debug)]
pub struct CategoryNote {
    /// The type of the keys, which holds them all.
    pub keys: DataType,
    pub values: StringArray,
    /// A field says this too, but DataFusion drops it whenever it rebuilds one.
    pub is_ordered: bool,
    places: OnceLock<HashMap<String, u32>>,
}

impl CategoryNote {
    /// Those of a column that came with these dictionaries. `None` if they disagree on the order,
    /// or if `keys` cannot number them.
    ///
    /// They stay ordered only if one dictionary has them all.
    pub fn merge(keys: &DataType, dictionaries: &[ArrayRef], is_ordered: bool) -> Option<Self> {
        let longest = dictionaries.iter().map(|values| values.len()).max()?;
        let values = cast(&merge_in_order(dictionaries).ok()??, &DataType::Utf8).ok()?;
        // Parquet's reader needs the count itself to be a key.
        can_count(keys, values.len()).then(|| Self {
            keys: keys.clone(),
            values: values
                .as_string::<i32>()
                .iter()
                .flatten()
                .map(Some)
                .collect(),
            is_ordered: is_ordered && values.len() == longest,
            places: OnceLock::new(),
        })
    }

    pub fn of(field: &Field) -> Option<Self> {
        let note = read(field.metadata(), CATEGORIES)?;
        let values = note["values"].as_array()?.iter().map(Value::as_str);
        matches!(field.data_type(), DataType::Dictionary(..)).then_some(Self {
            keys: note["keys"].as_str()?.parse().ok()?,
            values: values.collect(),
            is_ordered: note["ordered"] == true,
            places: OnceLock::new(),
        })
    }

    pub fn note_on(&self, field: Field) -> Field {
        let values = Vec::from_iter(&self.values);
        let note =
            json!({"keys": self.keys.to_string(), "values": values, "ordered": self.is_ordered});
        noted(field, CATEGORIES, &note)
    }

    /// `field`, for the arrays of [`Self::recode`].
    pub fn field(&self, field: &Field) -> Field {
        let field = field.clone().with_data_type(self.data_type());
        field.with_dict_is_ordered(self.is_ordered)
    }

    fn data_type(&self) -> DataType {
        dictionary(&self.keys, &DataType::Utf8)
    }

    /// The rows of `array`, strings or a dictionary of them, as keys into these values.
    pub fn recode(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let places = self.places.get_or_init(|| {
            self.values
                .iter()
                .flatten()
                .map(Into::into)
                .zip(0..)
                .collect()
        });
        let places_of = |values: &ArrayRef| -> Result<ArrayRef> {
            let values = cast(values, &DataType::Utf8)?;
            let values = values.as_string::<i32>().iter();
            Ok(Arc::new(UInt32Array::from_iter(
                values.map(|value| places.get(value?).copied()),
            )))
        };
        let keys = match array.as_any_dictionary_opt() {
            Some(coded) if coded.values().len() < array.len() => {
                take(&places_of(coded.values())?, coded.keys(), None)?
            }
            Some(coded) => places_of(&take(coded.values(), coded.keys(), None)?)?,
            None => places_of(array)?,
        };
        let keys = cast(&keys, &self.keys)?;
        if keys.null_count() > array.logical_null_count() {
            return exec_err!("it holds a value that is not among its categories: cast it to TEXT");
        }
        let builder = keys.into_data().into_builder().data_type(self.data_type());
        let builder = builder.child_data(vec![self.values.to_data()]);
        Ok(make_array(builder.build()?))
    }
}

/// `schema`, with no categories claimed for its columns.
pub fn without_categories(schema: &Schema) -> Result<Schema> {
    map_columns(schema, uncategorized)
}

/// `field`, for values that may be none of its categories.
pub fn uncategorized(field: &Field) -> Result<Field> {
    let mut field = map_children(field, &mut uncategorized)?.with_dict_is_ordered(false);
    (field.metadata_mut()).retain(|key, _| key != CATEGORIES && !key.starts_with(POLARS_ENUM));
    Ok(field)
}

/// Notes a logical type that Arrow reads as plain bytes or a plain struct.
pub fn note_logical_type(field: Field, logical: &LogicalType) -> Field {
    let note = match logical {
        LogicalType::Enum => json!({"type": "enum"}),
        LogicalType::Bson => json!({"type": "bson"}),
        LogicalType::Variant(of) => json!({"type": "variant", "version": of.specification_version}),
        LogicalType::Geometry(of) => json!({"type": "geometry", "crs": of.crs}),
        LogicalType::Geography(of) => {
            let edges = of.algorithm.map(|algorithm| algorithm.to_string());
            json!({"type": "geography", "crs": of.crs, "edges": edges})
        }
        _ => return field,
    };
    noted(field, LOGICAL_TYPE, &note)
}

/// Notes that the column is in a Parquet file already, in a type that not every reader takes.
pub fn note_rare_type(field: Field) -> Field {
    noted(field, LOGICAL_TYPE, &json!({"type": "rare"}))
}

/// Notes that a timestamp is to be stored as INT96.
pub fn note_int96(field: Field) -> Field {
    noted(field, LOGICAL_TYPE, &json!({"type": "int96"}))
}

pub fn is_int96(field: &Field) -> bool {
    read(field.metadata(), LOGICAL_TYPE).is_some_and(|note| note["type"] == "int96")
}

pub fn has_logical_type(field: &Field) -> bool {
    field.metadata().contains_key(LOGICAL_TYPE)
}

/// The noted logical type, unless a cast has changed the field since.
pub fn logical_type(field: &Field) -> Option<LogicalType> {
    use EdgeInterpolationAlgorithm::{ANDOYER, KARNEY, SPHERICAL, THOMAS, VINCENTY};
    let note = read(field.metadata(), LOGICAL_TYPE)?;
    let crs = note["crs"].as_str().map(String::from);
    let is_bytes = field.data_type().is_binary();
    Some(match (note["type"].as_str()?, field.data_type()) {
        ("variant", DataType::Struct(_)) => {
            LogicalType::variant(note["version"].as_i64().map(|version| version as i8))
        }
        ("enum", _) if is_bytes => LogicalType::Enum,
        ("bson", _) if is_bytes => LogicalType::Bson,
        ("geometry", _) if is_bytes => LogicalType::geometry(crs),
        ("geography", _) if is_bytes => {
            let mut all = [SPHERICAL, VINCENTY, THOMAS, ANDOYER, KARNEY].into_iter();
            LogicalType::geography(crs, all.find(|edges| note["edges"] == edges.to_string()))
        }
        _ => return None,
    })
}

/// Notes that the metadata of `schema` is from a footer.
pub fn note_footer(schema: &mut Schema) {
    schema.metadata.insert(FOOTER.into(), String::new());
}

pub fn has_footer(schema: &Schema) -> bool {
    schema.metadata().contains_key(FOOTER)
}

/// `schema` with no notes, and nothing from pandas about columns that it lacks.
pub fn without_notes(schema: &Schema) -> Result<Schema> {
    fn plain(field: &Field) -> Result<Field> {
        let mut field = map_children(field, &mut plain)?;
        let metadata = field.metadata_mut();
        metadata.retain(|key, _| key != CATEGORIES && key != LOGICAL_TYPE);
        Ok(field)
    }
    let mut plain = map_columns(schema, plain)?;
    plain.metadata.remove(FOOTER);
    let names = HashSet::<_>::from_iter(schema.fields().iter().map(|field| field.name().as_str()));
    pandas::keep_columns(&mut plain.metadata, |name| names.contains(name));
    Ok(plain)
}

/// The type of a dictionary with these keys and values.
pub fn dictionary(keys: &DataType, values: &DataType) -> DataType {
    DataType::Dictionary(keys.clone().into(), values.clone().into())
}

/// Whether the integer type `keys` holds `count`.
pub fn can_count(keys: &DataType, count: usize) -> bool {
    cast(&UInt64Array::from(vec![count as u64]), keys).is_ok_and(|count| count.is_valid(0))
}
