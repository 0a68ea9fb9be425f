//! Shows DataFusion's Parquet reader a corrected footer in place of a file's own.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::basic::{LogicalType, Type};
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use datafusion::parquet::file::statistics::{Statistics, ValueStatistics};
use datafusion::parquet::schema::types::ColumnDescriptor;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use futures::future::BoxFuture;

pub type Footer = Arc<ParquetMetaData>;

pub fn arrow_schema(footer: &ParquetMetaData) -> Result<Schema> {
    let file = footer.file_metadata();
    parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())
}

/// From the row groups, since some writers leave the file's total at zero.
pub fn row_count(footer: &ParquetMetaData) -> i64 {
    footer
        .row_groups()
        .iter()
        .map(RowGroupMetaData::num_rows)
        .sum()
}

/// Marks a file of a scan whose statistics come from a corrected footer.
pub struct Corrected;

/// How much of a column chunk's statistics a query may rely on.
#[derive(PartialEq)]
pub enum Trust {
    All,
    NullCount,
    Nothing,
}

/// DataFusion takes a missing count of nulls for zero, unless the bounds are missing too.
pub fn trust_in_null_count(chunk: &ColumnChunkMetaData) -> Trust {
    let is_nullable = chunk.column_descr().max_def_level() > 0;
    match chunk.statistics().map(Statistics::null_count_opt) {
        Some(None) if is_nullable => Trust::Nothing,
        _ => Trust::All,
    }
}

/// `footer`, less the statistics and page bounds that `trust` rules out.
pub fn with_trusted_statistics(
    footer: Footer,
    trust: impl Fn(&ColumnChunkMetaData) -> Trust,
) -> Result<Footer> {
    let groups = footer.row_groups().iter();
    let mut chunks = groups.flat_map(RowGroupMetaData::columns);
    if chunks.all(|chunk| trust(chunk) == Trust::All) {
        return Ok(footer);
    }
    let mut groups = footer.row_groups().to_vec();
    for chunk in groups.iter_mut().flat_map(RowGroupMetaData::columns_mut) {
        let builder = chunk.clone().into_builder();
        let builder = match (trust(chunk), chunk.statistics()) {
            (Trust::All, _) => continue,
            (Trust::NullCount, Some(all)) => builder.set_statistics(without_bounds(all)),
            _ => builder.clear_statistics(),
        };
        *chunk = builder
            .set_column_index_offset(None)
            .set_column_index_length(None)
            .build()?;
    }
    // This drops the page index. A scan that wants it reads the remaining entries from the file.
    let file = footer.file_metadata().clone();
    Ok(Arc::new(ParquetMetaData::new(file, groups)))
}

pub fn holds_floats(column: &ColumnDescriptor) -> bool {
    matches!(column.physical_type(), Type::FLOAT | Type::DOUBLE)
        || column.logical_type_ref() == Some(&LogicalType::Float16)
}

/// The statistics of floats, with only their count of nulls.
fn without_bounds(statistics: &Statistics) -> Statistics {
    fn of<T>(nulls: Option<u64>) -> ValueStatistics<T> {
        ValueStatistics::new(None, None, None, nulls, false)
    }
    let nulls = statistics.null_count_opt();
    match statistics {
        Statistics::Float(_) => Statistics::Float(of(nulls)),
        Statistics::Double(_) => Statistics::Double(of(nulls)),
        _ => Statistics::FixedLenByteArray(of(nulls)),
    }
}

type Correction = fn(Footer) -> Result<Footer>;

#[derive(Debug)]
pub struct CorrectingReaders {
    readers: Arc<dyn ParquetFileReaderFactory>,
    correct: Correction,
}

impl CorrectingReaders {
    pub fn around(readers: &Arc<dyn ParquetFileReaderFactory>, correct: Correction) -> Arc<Self> {
        let readers = readers.clone();
        Arc::new(Self { readers, correct })
    }
}

impl ParquetFileReaderFactory for CorrectingReaders {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(CorrectingReader {
            reader: (self.readers).create_reader(partition, file, size_hint, metrics)?,
            correct: self.correct,
        }))
    }
}

struct CorrectingReader {
    reader: Box<dyn AsyncFileReader + Send>,
    correct: Correction,
}

impl AsyncFileReader for CorrectingReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.reader.get_bytes(range)
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        self.reader.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Footer>> {
        async move { (self.correct)(self.reader.get_metadata(options).await?) }.boxed()
    }
}
