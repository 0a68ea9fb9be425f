//! Computes the statistics of a column of string views from the views' prefixes.
//!
//! Parquet's writer compares each whole value with the minimum and the maximum, which can take as
//! long as encoding it. So we encode such a column with statistics off, and give a second writer
//! only each page's minimum and maximum to make them from. The file is the same.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::parquet::basic::{Compression, Type};
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::{ColumnIndexBuilder, LevelHistogram};
use datafusion::parquet::file::page_index::column_index::ColumnIndexMetaData;
use datafusion::parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesPtr,
};
use datafusion::parquet::schema::types::ColumnPath;

/// The properties of the two writers, which all columns share.
pub struct ViewStatistics {
    pub for_values: WriterPropertiesPtr,
    pub for_extremes: WriterPropertiesPtr,
    /// For each column, whether it has string views and a page index.
    eligible: Vec<bool>,
}

impl ViewStatistics {
    pub fn new(schema: &Schema, properties: &WriterProperties) -> Self {
        let mut for_values = (properties.clone().into_builder()).set_offset_index_disabled(false);
        let mut eligible = Vec::new();
        for field in schema.fields() {
            let path = ColumnPath::new(vec![field.name().clone()]);
            let is_eligible = field.data_type() == &DataType::Utf8View
                && properties.statistics_enabled(&path) == EnabledStatistics::Page
                && !properties.write_page_header_statistics(&path);
            if is_eligible {
                for_values =
                    for_values.set_column_statistics_enabled(path, EnabledStatistics::None);
            }
            eligible.push(is_eligible);
        }
        let for_extremes = WriterProperties::builder()
            .set_statistics_truncate_length(properties.statistics_truncate_length())
            .set_column_index_truncate_length(properties.column_index_truncate_length())
            .set_data_page_row_count_limit(2)
            .set_data_page_size_limit(usize::MAX)
            .set_write_batch_size(2)
            .set_dictionary_enabled(false)
            .set_compression(Compression::UNCOMPRESSED);
        Self {
            for_values: Arc::new(for_values.build()),
            for_extremes: Arc::new(for_extremes.build()),
            eligible,
        }
    }

    /// Whether this pays for a column. A page holds few long values, so writing its extremes would
    /// repeat much of the work.
    pub fn suits(&self, column: usize, arrays: &[ArrayRef], value_bytes: usize) -> bool {
        self.eligible[column]
            && value_bytes <= 1024
            && arrays.iter().all(|array| array.null_count() == 0)
    }
}

/// The rows of each page.
fn page_rows(chunk: &ColumnCloseResult) -> impl Iterator<Item = usize> {
    let pages = chunk
        .offset_index
        .iter()
        .flat_map(|index| index.page_locations());
    let starts = pages.map(|page| page.first_row_index as usize);
    let ends = starts.clone().skip(1).chain([chunk.rows_written as usize]);
    ends.zip(starts).map(|(end, start)| end - start)
}

/// The least and the greatest value of each page of `chunk`, which holds `arrays` and no null.
pub fn extremes(arrays: &[ArrayRef], chunk: &ColumnCloseResult) -> ArrayRef {
    let mut arrays = arrays.iter().map(|array| array.as_string_view());
    let (mut values, mut unread) = (Vec::new(), None);
    for mut rows in page_rows(chunk) {
        let mut candidates = Vec::new();
        while rows > 0
            && let Some((array, start)) = unread.take().or_else(|| Some((arrays.next()?, 0)))
        {
            let end = array.len().min(start + rows);
            candidates.extend(extremes_among(array, start, end));
            rows -= end - start;
            unread = (end < array.len()).then_some((array, end));
        }
        values.extend([
            candidates.iter().min().copied(),
            candidates.iter().max().copied(),
        ]);
    }
    Arc::new(StringViewArray::from(values))
}

fn extremes_among(array: &StringViewArray, start: usize, end: usize) -> [&str; 2] {
    let views = array.views();
    let prefix = |view: u128| ((view >> 32) as u32).swap_bytes();
    let (mut least, mut greatest) = (start, start);
    for (row, &view) in (start..).zip(&views[start..end]) {
        // `&` and not `&&`: in a column of few values, each half alone is hard to predict.
        if (prefix(view) <= prefix(views[least])) & (view != views[least])
            && array.value(row) < array.value(least)
        {
            least = row;
        }
        if (prefix(view) >= prefix(views[greatest])) & (view != views[greatest])
            && array.value(row) > array.value(greatest)
        {
            greatest = row;
        }
    }
    [array.value(least), array.value(greatest)]
}

/// Gives `chunk` the statistics of the chunk that holds its [`extremes`].
pub fn adopt(chunk: &mut ColumnCloseResult, extremes: &ColumnCloseResult) -> Result<()> {
    let levels = chunk.metadata.column_descr().max_def_level();
    let all_valid = |rows: usize| (levels > 0).then(|| LevelHistogram::from(vec![0, rows as i64]));
    if let Some(whole @ ColumnIndexMetaData::BYTE_ARRAY(pages)) = &extremes.column_index {
        assert_eq!(whole.num_pages() as usize, page_rows(chunk).count());
        let mut index = ColumnIndexBuilder::new(Type::BYTE_ARRAY);
        let bounds = pages
            .min_values_iter()
            .flatten()
            .zip(pages.max_values_iter().flatten());
        for ((least, greatest), rows) in bounds.zip(page_rows(chunk)) {
            index.append(false, least.to_vec(), greatest.to_vec(), 0);
            index.append_histograms(&None, &all_valid(rows));
        }
        whole
            .get_boundary_order()
            .into_iter()
            .for_each(|order| index.set_boundary_order(order));
        chunk.column_index = Some(index.build()?);
    }
    let text_bytes = chunk
        .offset_index
        .as_ref()
        .and_then(|index| index.unencoded_byte_array_data_bytes());
    let mut metadata = (chunk.metadata.clone().into_builder())
        .set_unencoded_byte_array_data_bytes(text_bytes.map(|pages| pages.iter().sum()))
        .set_definition_level_histogram(all_valid(chunk.rows_written as usize));
    if let Some(statistics) = extremes.metadata.statistics() {
        metadata = metadata.set_statistics(statistics.clone());
    }
    chunk.metadata = metadata.build()?;
    Ok(())
}
