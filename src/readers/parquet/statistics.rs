//! The statistics of a file that a query may rely on.

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::parquet::basic::{SortOrder, Type};
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::parquet::footer::{
    Footer, Trust, arrow_schema, holds_floats, trust_in_null_count, with_trusted_statistics,
};
use crate::parquet::format::WRITER_NAME;

pub fn is_ours(footer: &ParquetMetaData) -> bool {
    let writer = footer.file_metadata().created_by();
    writer.is_some_and(|writer| writer.starts_with(WRITER_NAME))
}

pub fn trusted(footer: Footer) -> Result<Footer> {
    let is_ours = is_ours(&footer);
    with_trusted_statistics(footer, |chunk| match trust_in_null_count(chunk) {
        Trust::All if has_misordered_bounds(chunk) => Trust::Nothing,
        // The bounds leave out NaN, which lies beyond either end.
        Trust::All if holds_floats(chunk.column_descr()) && !is_ours => Trust::NullCount,
        trust => trust,
    })
}

/// INT96 has no order, and old writers compared all values as signed.
fn has_misordered_bounds(chunk: &ColumnChunkMetaData) -> bool {
    let is_signed_number = chunk.column_descr().sort_order() == SortOrder::SIGNED
        && !matches!(
            chunk.column_type(),
            Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY
        );
    chunk.statistics().is_some_and(|statistics| {
        let is_old = statistics.is_min_max_deprecated() && statistics.min_bytes_opt().is_some();
        chunk.column_type() == Type::INT96
            || (is_old && !is_signed_number && chunk.column_type() != Type::BOOLEAN)
    })
}

/// Whether the types differ at most in the layout of strings or bytes.
pub fn has_same_values(a: &DataType, b: &DataType) -> bool {
    a == b || (a.is_string() && b.is_string()) || (a.is_binary() && b.is_binary())
}

/// DataFusion's summary, less what it took from only some of the row groups.
pub fn of_file(footer: &Footer, schema: &SchemaRef) -> datafusion::error::Result<Statistics> {
    let mut summary = DFParquetMetadata::statistics_from_parquet_metadata(footer, schema)?;
    let stored = arrow_schema(footer)?;
    for (leaf, column) in footer
        .file_metadata()
        .schema_descr()
        .columns()
        .iter()
        .enumerate()
    {
        let Ok(index) = schema.index_of(&column.path().parts()[0]) else {
            continue;
        };
        let summary = &mut summary.column_statistics[index];
        // DataFusion would read the bounds as if they had the table's type, in the table's unit.
        let (field, own) = (
            schema.field(index),
            stored.field_with_name(&column.path().parts()[0])?,
        );
        let is_as_stored = has_same_values(own.data_type(), field.data_type());
        for group in footer.row_groups() {
            let chunk = group.column(leaf).statistics();
            let nulls = chunk.and_then(|chunk| chunk.null_count_opt());
            let has_bounds = chunk
                .is_some_and(|chunk| chunk.min_bytes_opt().and(chunk.max_bytes_opt()).is_some());
            if !is_as_stored || (!has_bounds && nulls != Some(group.num_rows() as u64)) {
                (summary.min_value, summary.max_value) = (Precision::Absent, Precision::Absent);
            }
            if chunk.is_none() {
                summary.null_count = Precision::Absent;
            }
        }
    }
    Ok(summary)
}
