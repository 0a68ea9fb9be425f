//! The key-value metadata of the source's footers, less what is not true of the target.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow::datatypes::Schema;
use datafusion::common::{Result, plan_err};
use datafusion::object_store::ObjectMeta;
use datafusion::parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use datafusion::parquet::file::metadata::KeyValue;
use serde_json::{Value, json};

use crate::parquet::notes::GEO;
use crate::parquet::pandas;
use crate::readers::parquet::{Survey, unify};

/// How the keys start in which a writer describes itself.
const WRITER_KEYS: [&str; 2] = ["org.apache.spark.version", "writer."];
/// The same for a copy of the schema, which its reader would trust over the file's.
const SCHEMA_KEYS: [&str; 7] = [
    "org.apache.spark.sql.",
    "parquet.avro.",
    "avro.schema",
    "parquet.proto.",
    "thrift.",
    "pig.schema",
    "iceberg.schema",
];
/// Spark's mark on dates in the Julian calendar. It would change the dates of other files.
const CALENDAR_KEYS: &str = "org.apache.spark.legacy";

pub struct FooterEntries {
    pub in_footer: HashMap<String, Option<String>>,
    /// Those for the Arrow schema in the footer. If there is one, pyarrow shows only its entries.
    pub in_schema: HashMap<String, String>,
    /// Whether any file has such a schema. Adding one would change the types that Polars reads.
    pub has_schema: bool,
}

impl FooterEntries {
    /// The entries for files of the columns `table`, without the keys that are `dropped`.
    pub fn merge(
        files: &[ObjectMeta],
        survey: &Survey,
        table: &Schema,
        dropped: &[String],
        is_one_file: bool,
    ) -> Result<Self> {
        let merged = merge_values(files, &survey.schemas, table, dropped, is_one_file)?;
        let (mut in_footer, mut shown) = (HashMap::new(), HashSet::new());
        let mut has_schema = false;
        for footer in &survey.footers {
            let file = footer.file_metadata();
            let entries = file.key_value_metadata().map_or(&[][..], Vec::as_slice);
            let is_kept =
                |entry: &&KeyValue| entry.value.is_none() && !dropped.contains(&entry.key);
            in_footer.extend(
                entries
                    .iter()
                    .filter(is_kept)
                    .map(|entry| (entry.key.clone(), None)),
            );
            let embedded = entries
                .iter()
                .find(|entry| entry.key == ARROW_SCHEMA_META_KEY);
            has_schema |= embedded.is_some();
            let seen = embedded.map_or(entries.to_vec(), |schema| vec![schema.clone()]);
            shown.extend(
                parquet_to_arrow_schema(file.schema_descr(), Some(&seen))?
                    .metadata
                    .into_keys(),
            );
        }
        in_footer.extend(
            merged
                .iter()
                .map(|(key, value)| (key.clone(), Some(value.clone()))),
        );
        let in_schema = merged
            .into_iter()
            .filter(|(key, _)| shown.contains(key))
            .collect();
        Ok(Self {
            in_footer,
            in_schema,
            has_schema,
        })
    }
}

fn merge_values(
    files: &[ObjectMeta],
    schemas: &[Schema],
    table: &Schema,
    dropped: &[String],
    is_one_file: bool,
) -> Result<HashMap<String, String>> {
    let keys = BTreeSet::from_iter(schemas.iter().flat_map(|schema| schema.metadata().keys()));
    let names =
        |schema: &Schema| Vec::from_iter(schema.fields().iter().map(|it| it.name().clone()));
    let has_same_columns = schemas.iter().all(|schema| names(schema) == names(table));
    let has_same_rows = is_one_file && files.len() == 1;
    let mut entries = HashMap::new();
    for key in keys.into_iter().filter(|key| !dropped.contains(key)) {
        let starts_as = |starts: &[&str]| starts.iter().any(|start| key.starts_with(start));
        let mut values = Vec::from_iter(
            schemas
                .iter()
                .map(|schema| schema.metadata().get(key).cloned()),
        );
        if key == GEO && !has_same_rows {
            without_extents(&mut values, is_one_file);
        }
        let first = values.iter().position(Option::is_some).unwrap_or(0);
        let is_in_all = values.iter().all(|value| *value == values[first]);
        let differs = |value: &Option<String>| {
            *value != values[first] && (value.is_some() || key.starts_with(CALENDAR_KEYS))
        };
        let kept = match values.iter().position(differs) {
            // A range index that is still here is 0, 1, 2 and so on, which is true in any order.
            _ if key == pandas::KEY && has_same_rows && has_same_columns => {
                values.swap_remove(first)
            }
            _ if key == pandas::KEY => merge_pandas(schemas, table),
            _ if starts_as(&SCHEMA_KEYS) && !(is_in_all && has_same_columns) => None,
            _ if starts_as(&WRITER_KEYS) && !is_in_all => None,
            None => values.swap_remove(first),
            Some(other) => {
                let difference = difference(values[first].as_deref(), values[other].as_deref());
                let [first, other] = [first, other].map(|file| &files[file].location);
                return plan_err!(
                    "the metadata '{key}' differs between /{first} and /{other} ({difference}), \
                     so it cannot be kept. To go on without it, name it in drop_metadata (--drop-metadata)"
                );
            }
        };
        entries.extend(kept.map(|value| (key.clone(), value)));
    }
    Ok(entries)
}

fn difference(a: Option<&str>, b: Option<&str>) -> String {
    let [a, b] = unify::around_difference(a.unwrap_or_default(), b.unwrap_or_default());
    format!("'{a}' and '{b}'")
}

/// Removes from GeoParquet's `entries` what holds only for the rows of one file: its bounding box,
/// and its exact list of geometry types.
fn without_extents(entries: &mut [Option<String>], is_one_file: bool) {
    let parse = |entry: &Option<String>| serde_json::from_str::<Value>(entry.as_ref()?).ok();
    let all = Vec::from_iter(entries.iter().filter_map(parse));
    let mut types_of = HashMap::new();
    for entry in entries {
        let Some(mut geo) = parse(entry) else {
            continue;
        };
        let columns = geo.get_mut("columns").and_then(Value::as_object_mut);
        for (name, column) in columns.into_iter().flatten() {
            if let Some(column) = column.as_object_mut() {
                let types = types_of
                    .entry(name.clone())
                    .or_insert_with(|| geometry_types(&all, name, is_one_file));
                column.insert("geometry_types".into(), types.clone());
                column.remove("bbox");
            }
        }
        // Versions of one writer may differ.
        if let (Some(creator), Some(first)) = (geo.get_mut("creator"), all[0].get("creator")) {
            *creator = first.clone();
        }
        *entry = Some(geo.to_string());
    }
}

/// The list that is exact for each file of the target. An empty one means that the types are unknown.
fn geometry_types(entries: &[Value], column: &str, is_one_file: bool) -> Value {
    let lists = entries
        .iter()
        .map(|geo| geo["columns"][column]["geometry_types"].as_array());
    let lists: Option<Vec<_>> = lists
        .map(|list| list.filter(|list| !list.is_empty()))
        .collect();
    let types = BTreeSet::from_iter(
        lists
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(Value::as_str),
    );
    match is_one_file || types.len() == 1 {
        true => json!(types),
        false => json!([]),
    }
}

/// The first file's entry, with the first index that is stored and the best description of each
/// column. Those in folder names are among them.
fn merge_pandas(schemas: &[Schema], table: &Schema) -> Option<String> {
    let entries = schemas
        .iter()
        .filter_map(|schema| Some((schema, pandas::read(schema.metadata())?)));
    let entries = Vec::from_iter(entries);
    let mut merged = entries.first()?.1.clone();
    let (mut columns, mut places, mut nullable) =
        (Vec::<(bool, &Value)>::new(), HashMap::new(), HashSet::new());
    let type_in =
        |schema: &Schema, name| Some(schema.field_with_name(name).ok()?.data_type().clone());
    for (schema, entry) in &entries {
        for column in pandas::columns(entry).filter(|it| it.is_object()) {
            let name = pandas::field_name(column).unwrap_or_default();
            // Of `int64` and `Int64`, only the second holds nulls without turning into floats.
            if column["numpy_type"]
                .as_str()
                .is_some_and(|it| it.starts_with(char::is_uppercase))
            {
                nullable.insert(name);
            }
            let has_same_type = type_in(schema, name) == type_in(table, name);
            let place = *places.entry(name).or_insert(columns.len());
            match columns.get_mut(place) {
                None => columns.push((has_same_type, column)),
                Some(best) if has_same_type && !best.0 => *best = (true, column),
                Some(_) => {}
            }
        }
    }
    let mut described = vec![];
    for (has_same_type, original) in columns {
        let (name, column) = (
            pandas::field_name(original).unwrap_or_default(),
            described.push_mut(original.clone()),
        );
        match type_in(table, name) {
            // Arrow's names for these types are pandas' too.
            Some(stored) if stored.is_integer() && nullable.contains(name) => {
                column["numpy_type"] = json!(stored.to_string())
            }
            // pandas then goes by the Arrow type.
            _ if !has_same_type => column["numpy_type"] = json!("object"),
            _ => {}
        }
    }
    merged["columns"] = described.into();
    let indexes = entries
        .iter()
        .filter_map(|(_, entry)| entry["index_columns"].as_array());
    let mut stored_indexes =
        indexes.filter(|levels| !levels.is_empty() && levels.iter().all(Value::is_string));
    merged["index_columns"] = json!(stored_indexes.next().unwrap_or(&vec![]));
    if entries
        .iter()
        .any(|(_, entry)| entry["attributes"] != merged["attributes"])
    {
        merged["attributes"] = json!({});
    }
    Some(pandas::to_text(&merged))
}
