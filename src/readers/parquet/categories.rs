//! The categories of a pandas `Categorical` or a Polars `Enum`, from the dictionary pages.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use bytes::{Buf, Bytes};
use datafusion::common::Result;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::column::page::{Page, PageReader};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

use crate::parquet::fields::map_columns;
use crate::parquet::footer::{Footer, arrow_schema};
use crate::parquet::notes::CategoryNote;
use crate::parquet::pandas;

/// Metadata keys that carry a dictionary's original key type and ordered flag from the corrected
/// footer to the table's schema.
pub const DECLARED_KEYS: &str = "gpu_sort.declared_keys";
pub const DECLARED_ORDERED: &str = "gpu_sort.declared_ordered";

/// The names of the columns that were a pandas `Categorical`.
pub fn of_pandas(metadata: &HashMap<String, String>) -> HashSet<String> {
    let entry = pandas::read(metadata).unwrap_or_default();
    let categoricals =
        pandas::columns(&entry).filter(|column| column["pandas_type"] == "categorical");
    categoricals
        .filter_map(pandas::field_name)
        .map(Into::into)
        .collect()
}

/// `column`, marked if it is a dictionary of strings that is ordered, has keys of under 32 bits or is
/// among the `categoricals`.
pub fn with_declaration(column: &Field, categoricals: &HashSet<String>) -> Field {
    let mut marked = column.clone();
    let is_ordered = column.dict_is_ordered() == Some(true);
    if let DataType::Dictionary(keys, values) = column.data_type()
        && values.is_string()
        && (is_ordered || is_narrow(keys) || categoricals.contains(column.name()))
    {
        let metadata = marked.metadata_mut();
        metadata.insert(DECLARED_KEYS.into(), keys.to_string());
        metadata.extend(is_ordered.then(|| (DECLARED_ORDERED.into(), String::new())));
    }
    marked
}

fn is_narrow(keys: &DataType) -> bool {
    keys.primitive_width() < Some(4)
}

/// The dictionaries of each marked column of a file. `None` unless every value is in them.
pub type Dictionaries = HashMap<String, Option<Vec<ArrayRef>>>;

/// Each row group that is written then has the whole list, so without `wants_all` this skips the long
/// lists that have no order.
pub async fn read(
    store: &Arc<dyn ObjectStore>,
    file: &ObjectMeta,
    footer: &Footer,
    wants_all: bool,
) -> Result<Dictionaries> {
    let (schema, mut found) = (arrow_schema(footer)?, Dictionaries::new());
    for (leaf, column) in footer
        .file_metadata()
        .schema_descr()
        .columns()
        .iter()
        .enumerate()
    {
        let name = &column.path().parts()[0];
        let marks = schema.field_with_name(name)?.metadata();
        let keys = marks.get(DECLARED_KEYS).and_then(|keys| keys.parse().ok());
        if !keys.is_some_and(|keys| {
            wants_all || is_narrow(&keys) || marks.contains_key(DECLARED_ORDERED)
        }) {
            continue;
        }
        let chunks = footer.row_groups().iter().map(|group| group.column(leaf));
        let chunks = Vec::from_iter(chunks.filter(|chunk| chunk.num_values() > 0));
        let ranges: Option<Vec<_>> = chunks.iter().map(|chunk| dictionary_range(chunk)).collect();
        let Some(ranges) = ranges else {
            found.insert(name.clone(), None);
            continue;
        };
        let pages = store.get_ranges(&file.location, &ranges).await?;
        let values = chunks
            .iter()
            .zip(pages)
            .map(|(chunk, page)| decode(chunk, page));
        let mut dictionaries = values.collect::<Option<Vec<_>>>();
        dictionaries.iter_mut().for_each(Vec::dedup);
        found.insert(name.clone(), dictionaries);
    }
    Ok(found)
}

/// Where the dictionary page is, unless some values are stored without it.
fn dictionary_range(chunk: &ColumnChunkMetaData) -> Option<std::ops::Range<u64>> {
    let is_all_coded = chunk.page_encoding_stats_mask().is_none_or(|data_pages| {
        data_pages.is_only(Encoding::RLE_DICTIONARY)
            || data_pages.is_only(Encoding::PLAIN_DICTIONARY)
    });
    let start = u64::try_from(chunk.dictionary_page_offset()?).ok()?;
    let end = u64::try_from(chunk.data_page_offset()).ok()?;
    (is_all_coded && start < end).then_some(start..end)
}

/// `None` for a damaged page. The scan will report the error.
fn decode(chunk: &ColumnChunkMetaData, page: Bytes) -> Option<ArrayRef> {
    let length = page.len() as i64;
    let alone = (chunk.clone().into_builder())
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(length)
        .set_total_compressed_size(length);
    let mut pages =
        SerializedPageReader::new(Arc::new(page), &alone.build().ok()?, 0, None).ok()?;
    let Page::DictionaryPage {
        mut buf,
        num_values,
        ..
    } = pages.get_next_page().ok()??
    else {
        return None;
    };
    let values = (0..num_values).map(|_| {
        let length = buf.try_get_u32_le().ok()? as usize;
        let text = String::from_utf8(buf.get(..length)?.to_vec()).ok()?;
        buf.advance(length);
        Some(Some(text))
    });
    Some(Arc::new(values.collect::<Option<StringArray>>()?))
}

/// `table`, with a note of the categories in place of each mark.
pub fn noted(table: &Schema, files: &[Dictionaries]) -> Result<Schema> {
    map_columns(table, |column| {
        let mut column = column.clone();
        let keys = column.metadata_mut().remove(DECLARED_KEYS);
        let is_ordered = column.metadata_mut().remove(DECLARED_ORDERED).is_some();
        let categories = keys.and_then(|keys| {
            let all = files
                .iter()
                .filter_map(|file| file.get(column.name()).cloned());
            CategoryNote::merge(
                &keys.parse().ok()?,
                &all.collect::<Option<Vec<_>>>()?.concat(),
                is_ordered,
            )
        });
        Ok(match categories {
            Some(categories) => categories.note_on(column),
            None => column,
        })
    })
}
