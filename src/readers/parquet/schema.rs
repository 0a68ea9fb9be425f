//! The Arrow types of a file, with all that its Parquet types say, and those of several files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, TimeUnit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::{Result, config_err, plan_datafusion_err};
use datafusion::config::ParquetOptions;
use datafusion::datasource::file_format::parquet::{
    Int96Coercer, transform_binary_to_string, transform_schema_to_view,
};
use datafusion::object_store::ObjectMeta;
use datafusion::parquet::arrow::{
    ARROW_SCHEMA_META_KEY, PARQUET_FIELD_ID_META_KEY, encode_arrow_schema,
};
use datafusion::parquet::basic::LogicalType;
use datafusion::parquet::errors::{self, ParquetError};
use datafusion::parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData};
use datafusion::parquet::schema::types::ColumnDescriptor;

use super::categories;
use crate::parquet::fields::{map_columns, map_leaves, without_metadata};
use crate::parquet::footer::{Footer, arrow_schema};
use crate::parquet::notes::{self, note_logical_type};
use crate::parquet::stored::{is_rare, with_wide_keys};
use crate::readers::arrow_ipc::check_integers;
use crate::readers::range_index::drop_foreign_range;

/// `footer`, with an embedded Arrow schema that loses nothing and whose keys cannot overflow.
pub fn with_corrected_types(footer: Footer) -> errors::Result<Footer> {
    let file = footer.file_metadata();
    let mut entries = file.key_value_metadata().cloned().unwrap_or_default();
    let embedded = entries
        .iter()
        .find(|entry| entry.key == ARROW_SCHEMA_META_KEY);
    let embedded = embedded.and_then(|entry| BASE64_STANDARD.decode(entry.value.as_ref()?).ok());
    check_integers(&embedded.unwrap_or_default())
        .map_err(|error| ParquetError::External(error.into()))?;
    let stored = arrow_schema(&footer)?;
    let mut leaves = file.schema_descr().columns().iter();
    let mut groups = file.schema().get_fields().iter();
    let corrected = map_columns(&stored, |column| {
        let corrected = map_leaves(&categories::with_declaration(column), &mut |leaf| {
            let leaf = with_wide_keys(leaf);
            Ok(leaves
                .next()
                .map_or(leaf.clone(), |stored| annotated(leaf, stored)))
        })?;
        Ok(
            match groups
                .next()
                .and_then(|group| group.get_basic_info().logical_type_ref())
            {
                Some(logical) => note_logical_type(corrected, logical),
                None => corrected,
            },
        )
    });
    let corrected = corrected.map_err(|error| ParquetError::External(error.into()))?;
    // Some writers leave the total at zero, and Arrow's reader then stops at once.
    let rows = footer
        .row_groups()
        .iter()
        .map(|group| group.num_rows())
        .sum();
    if corrected == stored && rows == file.num_rows() {
        return Ok(footer);
    }
    entries.retain(|entry| entry.key != ARROW_SCHEMA_META_KEY);
    entries.push(KeyValue::new(
        ARROW_SCHEMA_META_KEY.into(),
        encode_arrow_schema(&corrected),
    ));
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(String::from),
        Some(entries),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(Arc::new(ParquetMetaData::new(
        file,
        footer.row_groups().to_vec(),
    )))
}

/// Adds the field id and the logical type, of which an embedded schema may say nothing.
fn annotated(mut leaf: Field, stored: &ColumnDescriptor) -> Field {
    if is_rare(leaf.data_type()) {
        leaf = notes::note_rare_type(leaf);
    }
    let info = stored.self_type().get_basic_info();
    let mut add = |key: &str, value: &str| {
        leaf.metadata_mut()
            .entry(key.into())
            .or_insert_with(|| value.into());
    };
    if info.has_id() {
        add(PARQUET_FIELD_ID_META_KEY, &info.id().to_string());
    }
    // These are the entries that Parquet's writer looks for.
    match stored.logical_type_ref() {
        Some(LogicalType::Uuid) => add("ARROW:extension:name", "arrow.uuid"),
        Some(LogicalType::Json) => {
            add("ARROW:extension:name", "arrow.json");
            add("ARROW:extension:metadata", "");
        }
        Some(LogicalType::Time(time)) if time.is_adjusted_to_u_t_c => add("adjusted_to_utc", ""),
        Some(logical) => return note_logical_type(leaf, logical),
        None => {}
    }
    leaf
}

/// The columns of all the files, with the metadata on which they agree.
pub fn of_table(
    files: &[ObjectMeta],
    footers: &[Footer],
    options: &ParquetOptions,
) -> Result<Schema> {
    let mut columns: Vec<(Field, usize)> = vec![];
    let mut places = HashMap::new();
    let mut metadata = None;
    for (file, footer) in files.iter().zip(footers) {
        let mut schema = as_configured(footer, options)?;
        let rows = (files.len() == 1).then(|| footer.file_metadata().num_rows());
        drop_foreign_range(&mut schema.metadata, rows);
        keep_common(
            metadata.get_or_insert_with(|| schema.metadata.clone()),
            &schema.metadata,
        );
        for field in schema.fields() {
            let place = *places.entry(field.name().clone()).or_insert_with(|| {
                columns.push((field.as_ref().clone(), 0));
                columns.len() - 1
            });
            let (merged, files_with_it) = &mut columns[place];
            *files_with_it += 1;
            keep_common(merged.metadata_mut(), field.metadata());
            let field = field
                .as_ref()
                .clone()
                .with_metadata(merged.metadata().clone());
            merged.try_merge(&field).map_err(|error| {
                plan_datafusion_err!(
                    "/{} does not match the files before it: {error}",
                    file.location
                )
            })?;
        }
    }
    let fields = Vec::from_iter(columns.into_iter().map(|(field, files_with_it)| {
        let is_nullable = field.is_nullable() || files_with_it < files.len();
        field.with_nullable(is_nullable)
    }));
    Ok(Schema::new_with_metadata(
        fields,
        metadata.unwrap_or_default(),
    ))
}

fn keep_common(kept: &mut HashMap<String, String>, other: &HashMap<String, String>) {
    kept.retain(|key, value| other.get(key) == Some(value));
}

/// One file's schema under DataFusion's options for reading.
fn as_configured(footer: &Footer, options: &ParquetOptions) -> Result<Schema> {
    let mut schema = arrow_schema(footer)?;
    let unit = match options
        .coerce_int96
        .as_deref()
        .map(str::to_lowercase)
        .as_deref()
    {
        Some("s") => TimeUnit::Second,
        Some("ms") => TimeUnit::Millisecond,
        Some("us") => TimeUnit::Microsecond,
        Some("ns") | None => TimeUnit::Nanosecond,
        Some(other) => return config_err!("coerce_int96 takes s, ms, us or ns, not '{other}'"),
    };
    let int96 = Int96Coercer::new(footer.file_metadata().schema_descr(), &schema, &unit);
    let int96 = int96.with_timezone(options.coerce_int96_tz.as_deref().map(Arc::from));
    schema = int96.coerce().unwrap_or(schema);
    if options.skip_metadata {
        schema = without_metadata(&schema);
    }
    if options.binary_as_string {
        schema = transform_binary_to_string(&schema);
    }
    Ok(match options.schema_force_view_types {
        true => transform_schema_to_view(&schema),
        false => schema,
    })
}
