//! The Arrow types of a file, with all that its Parquet types say, and those of several files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use arrow::ipc::convert::try_schema_from_ipc_buffer;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::{Result, config_err};
use datafusion::config::ParquetOptions;
use datafusion::datasource::file_format::parquet::{Int96Coercer, transform_binary_to_string};
use datafusion::object_store::ObjectMeta;
use datafusion::parquet::arrow::{
    ARROW_SCHEMA_META_KEY, PARQUET_FIELD_ID_META_KEY, encode_arrow_schema,
};
use datafusion::parquet::basic::{ConvertedType, LogicalType};
use datafusion::parquet::errors::{self, ParquetError};
use datafusion::parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData};
use datafusion::parquet::schema::types::ColumnDescriptor;

use super::{categories, unify};
use crate::parquet::fields::{map_columns, map_leaves, without_metadata};
use crate::parquet::footer::{Footer, arrow_schema, row_count};
use crate::parquet::notes::{self, note_logical_type};
use crate::parquet::stored::{is_rare, with_wide_keys};
use crate::readers::arrow_ipc::check_integers;

/// `footer`, with an embedded Arrow schema that loses nothing and whose keys cannot overflow.
pub fn with_corrected_types(footer: Footer) -> errors::Result<Footer> {
    let file = footer.file_metadata();
    let mut entries = file.key_value_metadata().cloned().unwrap_or_default();
    let embedded = entries
        .iter()
        .find(|entry| entry.key == ARROW_SCHEMA_META_KEY);
    let embedded = embedded.and_then(|entry| BASE64_STANDARD.decode(entry.value.as_ref()?).ok());
    let embedded = embedded.unwrap_or_default();
    check_integers(&embedded).map_err(|error| ParquetError::External(error.into()))?;
    let stored = arrow_schema(&footer)?;
    let mut zones = declared_zones(&embedded).into_iter();
    let categoricals = categories::of_pandas(stored.metadata());
    let mut leaves = file.schema_descr().columns().iter();
    let mut groups = file.schema().get_fields().iter();
    let corrected = map_columns(&stored, |column| {
        let corrected = map_leaves(
            &categories::with_declaration(column, &categoricals),
            &mut |leaf| {
                let mut leaf = with_wide_keys(leaf);
                // Arrow's reader drops the zone if the unit is not the stored one, as for seconds.
                if let (Some(Some(zone)), DataType::Timestamp(unit, Some(_))) =
                    (zones.next(), leaf.data_type())
                {
                    leaf = leaf
                        .clone()
                        .with_data_type(DataType::Timestamp(*unit, Some(zone)));
                }
                Ok(leaves
                    .next()
                    .map_or(leaf.clone(), |stored| annotated(leaf, stored)))
            },
        )?;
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
    // Arrow's reader stops at the file's total.
    let rows = row_count(&footer);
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

/// The time zone of each leaf of an `embedded` schema.
fn declared_zones(embedded: &[u8]) -> Vec<Option<Arc<str>>> {
    let mut zones = vec![];
    let mut note = |leaf: &Field| {
        zones.push(match leaf.data_type() {
            DataType::Timestamp(_, zone) => zone.clone(),
            _ => None,
        });
        Ok(leaf.clone())
    };
    if let Ok(schema) = try_schema_from_ipc_buffer(embedded) {
        map_columns(&schema, |column| map_leaves(column, &mut note)).ok();
    }
    zones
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
    // Old writers have only these.
    let converted = match stored.converted_type() {
        ConvertedType::JSON => Some(LogicalType::Json),
        ConvertedType::BSON => Some(LogicalType::Bson),
        ConvertedType::ENUM => Some(LogicalType::Enum),
        _ => None,
    };
    // These are the entries that Parquet's writer looks for.
    match stored.logical_type_ref().or(converted.as_ref()) {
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
pub fn of_table(files: &[ObjectMeta], schemas: &[Schema]) -> Result<Schema> {
    let mut each = schemas.iter().map(Schema::metadata);
    let mut metadata = each.next().cloned().unwrap_or_default();
    for other in each {
        metadata.retain(|key, value| other.get(key) == Some(value));
    }
    let columns = unify::columns(files, schemas, unify::Metadata::Shared)?;
    Ok(Schema::new_with_metadata(columns, metadata))
}

/// One file's schema under DataFusion's options for reading, with strings as the file declares them.
pub fn of_file(footer: &Footer, options: &ParquetOptions) -> Result<Schema> {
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
    Ok(schema)
}
