//! Encodes one column of one row group.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::Field;
use datafusion::common::Result;
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, compute_leaves,
};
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

/// A chunk that has the first arrays of its column.
pub struct OpenChunk {
    writers: Vec<ArrowColumnWriter>,
    arrays_written: usize,
    is_plain: bool,
}

impl ChunkWriter<'_> {
    /// The values of `arrays` take `value_bytes` each, on average. `head` has the first of them.
    pub fn encode(
        &self,
        arrays: Vec<ArrayRef>,
        value_bytes: usize,
        head: Option<OpenChunk>,
    ) -> Leaves {
        let arrays: Vec<_> = arrays
            .into_iter()
            .map(|array| self.as_stored(&array))
            .collect::<Result<_>>()?;
        let mut leaves = match &self.format.categories[self.column] {
            Some(categories) if !categories.values.is_empty() => self.primed(arrays, categories),
            _ if holds_type(self.field().data_type(), |inner| inner.is_floating()) => {
                self.floats(arrays, value_bytes, head)
            }
            _ => self.values(arrays, value_bytes, head),
        }?;
        for (leaf, stored) in leaves
            .iter_mut()
            .zip(self.format.stored_leaves(self.column))
        {
            int96::describe(leaf.close_mut(), stored)?;
        }
        Ok(leaves)
    }

    /// Adds to `head` those of a column's first `arrays` that it lacks. It guesses that the row group
    /// will fill, and that the later values are like these.
    pub fn extend(
        &self,
        head: Option<OpenChunk>,
        arrays: &[ArrayRef],
        value_bytes: usize,
    ) -> Result<OpenChunk> {
        let new = &arrays[head
            .as_ref()
            .map_or(0, |head| head.arrays_written)
            .min(arrays.len())..];
        let new: Vec<_> = new
            .iter()
            .map(|array| self.as_stored(array))
            .collect::<Result<_>>()?;
        let properties = &self.format.properties;
        let mut head = match head {
            Some(head) => head,
            None => {
                let rows = properties.max_row_group_row_count().unwrap_or(usize::MAX);
                let is_plain =
                    dictionary::would_overflow(self.field(), &new, rows, value_bytes, properties)?;
                self.open(properties, self.pages, is_plain)?
            }
        };
        self.append(&mut head, new)?;
        Ok(head)
    }

    fn field(&self) -> &Field {
        self.format.schema.field(self.column)
    }

    fn as_stored(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match &self.format.categories[self.column] {
            Some(categories) => categories.recode(array),
            None if array.data_type() == self.field().data_type() => {
                stored::values(array, self.field())
            }
            None => stored::values(&int96::encoded(array, self.field())?, self.field()),
        }
    }

    fn values(
        &self,
        mut arrays: Vec<ArrayRef>,
        value_bytes: usize,
        head: Option<OpenChunk>,
    ) -> Leaves {
        let WriteFormat {
            properties,
            view_statistics,
            ..
        } = self.format;
        let rows = arrays.iter().map(|array| array.len()).sum();
        let is_plain =
            dictionary::would_overflow(self.field(), &arrays, rows, value_bytes, properties)?;
        if let Some(head) = head.filter(|head| head.is_plain == is_plain) {
            arrays.drain(..head.arrays_written);
            return self.finish(head, arrays);
        }
        if !view_statistics.suits(self.column, &arrays, value_bytes) {
            return self.finish(self.open(properties, self.pages, is_plain)?, arrays);
        }
        let chunk = self.open(&view_statistics.for_values, self.pages, is_plain)?;
        let mut leaves = self.finish(chunk, arrays.clone())?;
        for leaf in &mut leaves {
            let extremes = statistics::extremes(&arrays, leaf.close());
            for extremes in self.write(&view_statistics.for_extremes, self.pages, vec![extremes])? {
                statistics::adopt(leaf.close_mut(), extremes.close())?;
            }
        }
        Ok(leaves)
    }

    fn floats(&self, arrays: Vec<ArrayRef>, value_bytes: usize, head: Option<OpenChunk>) -> Leaves {
        let mut has_nan = vec![];
        for leaves in arrays.iter().map(fields::leaves) {
            has_nan.resize(leaves.len(), false);
            for (found, leaf) in has_nan.iter_mut().zip(&leaves) {
                *found = *found || nan::has_nan(leaf);
            }
        }
        let mut leaves = self.values(arrays, value_bytes, head)?;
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

    fn write(
        &self,
        properties: &WriterPropertiesPtr,
        pages: &Pages,
        arrays: Vec<ArrayRef>,
    ) -> Leaves {
        self.finish(self.open(properties, pages, false)?, arrays)
    }

    fn open(
        &self,
        properties: &WriterPropertiesPtr,
        pages: &Pages,
        is_plain: bool,
    ) -> Result<OpenChunk> {
        let properties = match is_plain {
            true => &dictionary::turned_off(self.field(), properties),
            false => properties,
        };
        let writers = (self.format).leaf_writers(self.column, properties, pages.clone())?;
        Ok(OpenChunk {
            writers,
            arrays_written: 0,
            is_plain,
        })
    }

    /// Frees each array once it is written, and stops early if the write is cancelled.
    fn append(&self, chunk: &mut OpenChunk, arrays: Vec<ArrayRef>) -> Result<()> {
        for array in arrays.into_iter().take_while(|_| !(self.is_cancelled)()) {
            for (writer, leaf) in chunk
                .writers
                .iter_mut()
                .zip(compute_leaves(self.field(), &array)?)
            {
                writer.write(&leaf)?;
            }
            chunk.arrays_written += 1;
        }
        Ok(())
    }

    fn finish(&self, mut chunk: OpenChunk, arrays: Vec<ArrayRef>) -> Leaves {
        self.append(&mut chunk, arrays)?;
        let writers = chunk.writers.into_iter().filter(|_| !(self.is_cancelled)());
        writers.map(|writer| Ok(writer.close()?)).collect()
    }
}
