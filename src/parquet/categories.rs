//! Writes a column whose dictionary page must hold its categories, all of them and in order.
//!
//! pandas and pyarrow take the categories from that page, and Parquet's writer fills it in the
//! order of the rows. So the writer is first given a page of the categories, the *primer*, which is
//! then left out of the file.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, DictionaryArray, UInt32Array};
use datafusion::common::{Result, internal_err};
use datafusion::parquet::basic::PageType;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::OffsetIndexBuilder;
use datafusion::parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesPtr,
};
use datafusion::parquet::schema::types::ColumnPath;

use super::notes::CategoryNote;

/// The primer, and the properties under which it fills exactly one page.
pub fn primer(
    categories: &CategoryNote,
    path: ColumnPath,
    properties: &WriterProperties,
) -> (ArrayRef, WriterPropertiesPtr) {
    let count = categories.values.len();
    let rows = properties
        .data_page_row_count_limit()
        .clamp(count, count + (1 << 16));
    let keys = UInt32Array::from_iter_values((0..rows).map(|row| row.min(count - 1) as u32));
    let primer = DictionaryArray::new(keys, Arc::new(categories.values.clone()));
    let properties = (properties.clone().into_builder())
        .set_data_page_row_count_limit(rows)
        .set_data_page_size_limit(usize::MAX)
        .set_offset_index_disabled(false)
        .set_column_dictionary_enabled(path.clone(), true)
        .set_column_dictionary_page_size_limit(path.clone(), usize::MAX)
        .set_column_statistics_enabled(path, EnabledStatistics::None);
    (Arc::new(primer), Arc::new(properties.build()))
}

/// Takes the primer out of the description of `chunk`. `unprimed` is the same rows without one.
pub fn remove_primer(chunk: &mut ColumnCloseResult, unprimed: &ColumnCloseResult) -> Result<()> {
    let primer_rows = (chunk.rows_written - unprimed.rows_written) as i64;
    let pages = chunk.offset_index.take().map(|index| index.page_locations);
    let Some([primer, pages @ ..]) = pages.as_deref() else {
        return internal_err!("a primed chunk has no pages");
    };
    if pages.first().map(|page| page.first_row_index) != Some(primer_rows) {
        return internal_err!("the primer does not fill one page");
    }
    let mut index = OffsetIndexBuilder::new();
    let ends = pages.iter().skip(1).map(|page| page.first_row_index);
    for (page, end) in pages.iter().zip(ends.chain([chunk.rows_written as i64])) {
        index.append_row_count(end - page.first_row_index);
        index.append_offset_and_size(page.offset, page.compressed_page_size);
    }
    let (primed, primer_bytes) = (&chunk.metadata, i64::from(primer.compressed_page_size));
    let mut page_counts = primed.page_encoding_stats().cloned().unwrap_or_default();
    for of_kind in &mut page_counts {
        of_kind.count -= i32::from(of_kind.page_type != PageType::DICTIONARY_PAGE);
    }
    chunk.metadata = (unprimed.metadata.clone().into_builder())
        .set_encodings_mask(*primed.encodings_mask())
        .set_page_encoding_stats(page_counts)
        .set_total_compressed_size(primed.compressed_size() - primer_bytes)
        .set_total_uncompressed_size(primed.uncompressed_size() - primer_bytes)
        .build()?;
    chunk.offset_index = Some(index.build());
    chunk.bytes_written -= primer_bytes as u64;
    chunk.rows_written = unprimed.rows_written;
    Ok(())
}
