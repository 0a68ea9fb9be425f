//! Encodes one column of one row group.

use arrow::array::{Array, ArrayRef};
use datafusion::common::Result;
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use datafusion::parquet::basic::Type;
use datafusion::parquet::file::properties::WriterPropertiesPtr;
use datafusion::parquet::schema::types::ColumnPath;

use super::format::WriteFormat;
use super::notes::CategoryNote;
use super::pages::Pages;
use super::{categories, dictionary, fields, int96, nan, statistics, stored};
use crate::columns::holds_type;

/// A chunk for each leaf of the column, or none if the write was cancelled.
pub type Leaves = Result<Vec<ArrowColumnChunk>>;

pub struct ChunkWriter<'a> {
    pub format: &'a WriteFormat,
    pub column: usize,
    pub pages: &'a Pages,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl ChunkWriter<'_> {
    /// The values of `arrays` take `value_bytes` each, on average.
    pub fn encode(&self, arrays: Vec<ArrayRef>, value_bytes: usize) -> Leaves {
        let field = self.format.schema.field(self.column);
        let categories = self.format.categories[self.column].as_ref();
        let stored_leaves = self.format.stored_leaves(self.column);
        let has_int96 = (stored_leaves.iter()).any(|leaf| leaf.physical_type() == Type::INT96);
        let as_stored = |array: ArrayRef| match categories {
            Some(categories) => categories.recode(&array),
            None if has_int96 => stored::values(&int96::encoded(&array, field)?, field),
            None => stored::values(&array, field),
        };
        let arrays: Vec<_> = arrays.into_iter().map(as_stored).collect::<Result<_>>()?;
        let mut leaves = match categories {
            Some(categories) if !categories.values.is_empty() => self.primed(arrays, categories),
            _ if holds_type(field.data_type(), |inner| inner.is_floating()) => {
                self.floats(arrays, value_bytes)
            }
            _ => self.values(arrays, value_bytes),
        }?;
        for (leaf, stored) in leaves.iter_mut().zip(stored_leaves) {
            int96::describe(leaf.close_mut(), stored)?;
        }
        Ok(leaves)
    }

    fn values(&self, arrays: Vec<ArrayRef>, value_bytes: usize) -> Leaves {
        let format = self.format;
        let suits = format
            .view_statistics
            .suits(self.column, &arrays, value_bytes);
        let view_statistics = suits.then_some(&format.view_statistics);
        let properties = view_statistics.map_or(&format.properties, |view_statistics| {
            &view_statistics.for_values
        });
        let field = format.schema.field(self.column);
        let properties = dictionary::properties_for(field, &arrays, value_bytes, properties)?;
        let Some(view_statistics) = view_statistics else {
            return self.write(&properties, self.pages, arrays);
        };
        let mut leaves = self.write(&properties, self.pages, arrays.clone())?;
        for leaf in &mut leaves {
            let extremes = statistics::extremes(&arrays, leaf.close());
            for extremes in self.write(&view_statistics.for_extremes, self.pages, vec![extremes])? {
                statistics::adopt(leaf.close_mut(), extremes.close())?;
            }
        }
        Ok(leaves)
    }

    fn floats(&self, arrays: Vec<ArrayRef>, value_bytes: usize) -> Leaves {
        let mut has_nan = vec![];
        for leaves in arrays.iter().map(fields::leaves) {
            has_nan.resize(leaves.len(), false);
            for (found, leaf) in has_nan.iter_mut().zip(&leaves) {
                *found = *found || nan::has_nan(leaf);
            }
        }
        let mut leaves = self.values(arrays, value_bytes)?;
        for (leaf, _) in leaves
            .iter_mut()
            .zip(has_nan)
            .filter(|(_, has_nan)| *has_nan)
        {
            nan::drop_statistics(leaf.close_mut())?;
        }
        Ok(leaves)
    }

    fn primed(&self, mut arrays: Vec<ArrayRef>, categories: &CategoryNote) -> Leaves {
        let WriteFormat {
            schema, properties, ..
        } = self.format;
        let unprimed = self.write(properties, self.pages, arrays.clone())?;
        let path = ColumnPath::new(vec![schema.field(self.column).name().clone()]);
        let (primer, properties) = categories::primer(categories, path, properties);
        arrays.insert(0, categories.recode(&primer)?);
        let mut leaves = self.write(&properties, &self.pages.without_first_page(), arrays)?;
        for (leaf, unprimed) in leaves.iter_mut().zip(unprimed) {
            categories::remove_primer(leaf.close_mut(), unprimed.close())?;
        }
        Ok(leaves)
    }

    /// Frees each array once it is written.
    fn write(
        &self,
        properties: &WriterPropertiesPtr,
        pages: &Pages,
        arrays: Vec<ArrayRef>,
    ) -> Leaves {
        let field = self.format.schema.field(self.column);
        let mut writers = (self.format).leaf_writers(self.column, properties, pages.clone())?;
        for array in arrays {
            if (self.is_cancelled)() {
                return Ok(vec![]);
            }
            for (writer, leaf) in writers.iter_mut().zip(compute_leaves(field, &array)?) {
                writer.write(&leaf)?;
            }
        }
        let leaves = writers.into_iter().map(|writer| Ok(writer.close()?));
        leaves.collect()
    }
}
