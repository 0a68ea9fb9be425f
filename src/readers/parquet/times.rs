//! The two Parquet types that hold more than Arrow's reader can return: INT96 and INTERVAL.
//!
//! Neither has statistics, so their columns are read once to see what they need.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use datafusion::parquet::arrow::ARROW_SCHEMA_META_KEY;
use datafusion::parquet::basic::{ConvertedType, Type};
use datafusion::parquet::column::reader::ColumnReaderImpl;
use datafusion::parquet::data_type::{DataType, FixedLenByteArrayType, Int96Type};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

pub const MICROSECONDS: &str = "us";

/// The names of the columns that need special handling.
#[derive(Debug, Default)]
pub struct TimeColumns {
    /// A time before 1677 or after 2262.
    far: Vec<String>,
    nanoseconds: Vec<String>,
    /// The reader drops the months of an interval.
    pub months: Vec<String>,
}

impl TimeColumns {
    /// `footer` is the file's own. Spark's files have only microseconds, so they are read only if
    /// `other_files` have nanoseconds.
    pub async fn of(
        store: &Arc<dyn ObjectStore>,
        file: &ObjectMeta,
        footer: &ParquetMetaData,
        other_files: &Self,
    ) -> Result<Self> {
        // Arrow says which intervals it wrote.
        let (is_spark, is_arrow) = (is_sparks(footer), has_entry(footer, ARROW_SCHEMA_META_KEY));
        let mut found = Self::default();
        for chunk in Vec::from_iter(footer.row_groups().iter().flat_map(|group| group.columns())) {
            let name = || chunk.column_path().parts()[0].clone();
            if chunk.column_type() == Type::INT96 && (!is_spark || other_files.has_nanoseconds()) {
                let times = values::<Int96Type>(store, file, chunk).await?;
                let mut times = times.iter().map(|time| (time.to_micros(), time.to_nanos()));
                let is_far = times
                    .clone()
                    .any(|(micros, _)| micros.checked_mul(1000).is_none());
                let is_fine = times.any(|(micros, nanos)| micros.wrapping_mul(1000) != nanos);
                found.far.extend(is_far.then(name));
                found.nanoseconds.extend(is_fine.then(name));
            } else if chunk.column_descr().converted_type() == ConvertedType::INTERVAL && !is_arrow
            {
                let intervals = values::<FixedLenByteArrayType>(store, file, chunk).await?;
                let has_months = intervals
                    .iter()
                    .any(|bytes| !bytes.data().starts_with(&[0; 4]));
                found.months.extend(has_months.then(name));
            }
        }
        Ok(found)
    }

    pub fn has_nanoseconds(&self) -> bool {
        !self.nanoseconds.is_empty()
    }

    pub fn and(mut self, other: Self) -> Self {
        self.far.extend(other.far);
        self.nanoseconds.extend(other.nanoseconds);
        self.months.extend(other.months);
        self
    }

    pub fn int96_unit(&self) -> Result<&'static str> {
        match (self.far.first(), self.nanoseconds.first()) {
            (_, None) => Ok(MICROSECONDS),
            (None, Some(_)) => Ok("ns"),
            (Some(far), Some(fine)) => plan_err!(
                "'{far}' has INT96 timestamps beyond the range of nanoseconds, and '{fine}' has \
                 nanoseconds. To drop those, SET datafusion.execution.parquet.coerce_int96 = 'us'"
            ),
        }
    }
}

pub fn is_sparks(footer: &ParquetMetaData) -> bool {
    has_entry(footer, "org.apache.spark.")
}

fn has_entry(footer: &ParquetMetaData, start: &str) -> bool {
    let entries = footer.file_metadata().key_value_metadata();
    entries
        .into_iter()
        .flatten()
        .any(|entry| entry.key.starts_with(start))
}

async fn values<T: DataType>(
    store: &Arc<dyn ObjectStore>,
    file: &ObjectMeta,
    chunk: &ColumnChunkMetaData,
) -> Result<Vec<T::T>> {
    let start = chunk.dictionary_page_offset().filter(|&start| start > 0);
    let start = start.unwrap_or(chunk.data_page_offset()) as u64;
    let end = start.saturating_add(chunk.compressed_size() as u64);
    let bytes = Arc::new(store.get_range(&file.location, start..end).await?);
    let alone = chunk
        .clone()
        .into_builder()
        .set_dictionary_page_offset(None);
    let pages = SerializedPageReader::new(bytes, &alone.set_data_page_offset(0).build()?, 0, None)?;
    let mut reader = ColumnReaderImpl::<T>::new(chunk.column_descr_ptr(), Box::new(pages));
    let mut values = vec![];
    reader.read_records(
        usize::MAX,
        Some(&mut vec![]),
        Some(&mut vec![]),
        &mut values,
    )?;
    Ok(values)
}
