//! Spill files of sorted runs.
//!
//! Writers of Arrow's IPC format either copy a view's text for each row, or write all the buffers that
//! the views point into. So text that stayed on the host is written as a dictionary, with each text of a
//! batch once, and is read back as views that share it again.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, RecordBatch};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::StreamExt;

use crate::columns::{Views, array_bytes, copy_of, distinct_texts, holds_type, rewrite, slices};
use crate::engine::host::{BatchStream, Host, HostResult, SpillFile, SpillWriter};
use crate::{Error, Result};

/// A merge holds a batch of each file, so one with more text than this is written in parts, unless
/// its rows share much of it.
const MAX_TEXT_BYTES: usize = 2 << 20;

fn spill_result<T>(result: HostResult<T>) -> Result<T> {
    result.map_err(|error| Error::Spill(error.into()))
}

/// Its methods block.
pub(super) struct RunWriter {
    file: Box<dyn SpillWriter>,
    format: Format,
}

#[derive(Clone)]
pub(super) struct SpilledRun {
    file: Arc<dyn SpillFile>,
    format: Format,
}

#[derive(Clone)]
struct Format {
    /// Of the batches that are given and read back.
    schema: SchemaRef,
    shares_text: bool,
}

impl RunWriter {
    pub fn create(host: &dyn Host, schema: SchemaRef, shares_text: bool) -> Result<Self> {
        let format = Format {
            schema,
            shares_text,
        };
        let (empty, _) = format.encode(&RecordBatch::new_empty(Arc::clone(&format.schema)))?;
        let file = spill_result(host.create_spill(empty.schema_ref()))?;
        Ok(Self { file, format })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (encoded, text_bytes) = self.format.encode(batch)?;
        let copied = || {
            batch
                .columns()
                .iter()
                .map(|column| array_bytes(column))
                .sum::<usize>()
        };
        // Each part would repeat the texts that its rows share with the others.
        if text_bytes <= MAX_TEXT_BYTES || copied() > 2 * text_bytes {
            return spill_result(self.file.write(&encoded));
        }
        let rows = batch
            .num_rows()
            .div_ceil(copied().div_ceil(MAX_TEXT_BYTES / 2));
        slices(batch, rows)
            .try_for_each(|part| spill_result(self.file.write(&self.format.encode(&part)?.0)))
    }

    pub fn finish(self) -> Result<SpilledRun> {
        Ok(SpilledRun {
            file: spill_result(self.file.finish())?,
            format: self.format,
        })
    }
}

impl SpilledRun {
    pub fn read(self) -> BatchStream {
        let batches = self.file.read();
        (batches.map(move |batch| self.format.decode(spill_result(batch)?))).boxed()
    }
}

impl Format {
    /// Also returns the bytes of its distinct texts.
    fn encode(&self, batch: &RecordBatch) -> Result<(RecordBatch, usize)> {
        if !self.shares_text {
            return Ok((batch.clone(), 0));
        }
        let (mut text_bytes, mut fields, mut columns) = (0, Vec::new(), Vec::new());
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            // A slice of a list still has the items of the whole.
            let is_view = |of: &DataType| matches!(of, DataType::Utf8View | DataType::BinaryView);
            let own_rows = match column.data_type() {
                nested if nested.is_nested() && holds_type(nested, is_view) => copy_of(column)?,
                _ => Arc::clone(column),
            };
            let encoded = replace_views(field, &own_rows, |views| {
                let (codes, texts) = distinct_texts(std::slice::from_ref(views))?;
                text_bytes += Views::of(&texts).map_or(0, |texts| texts.copied_bytes());
                Ok(Arc::new(DictionaryArray::try_new(codes, texts)?))
            })?;
            fields.push(Field::clone(field).with_data_type(encoded.data_type().clone()));
            columns.push(encoded);
        }
        let encoded = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
        Ok((encoded, text_bytes))
    }

    fn decode(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if !self.shares_text {
            return Ok(batch);
        }
        let columns = self.schema.fields().iter().zip(batch.columns());
        let columns = columns.map(|(field, column)| {
            replace_views(field, column, |encoded| {
                let dictionary = encoded.as_any_dictionary();
                take(dictionary.values(), dictionary.keys(), None)
            })
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}

/// `array`, with what `replace` gives wherever `field` has views outside a dictionary.
fn replace_views(
    field: &Field,
    array: &ArrayRef,
    mut replace: impl FnMut(&ArrayRef) -> Result<ArrayRef, arrow::error::ArrowError>,
) -> Result<ArrayRef> {
    Ok(rewrite(
        field,
        array,
        &mut |field, array| match field.data_type() {
            DataType::Utf8View | DataType::BinaryView => replace(array).map(Some),
            DataType::Dictionary(..) => Ok(Some(Arc::clone(array))),
            _ => Ok(None),
        },
    )?)
}

/// The most spill files that a sort merges at once. One that is being read takes two descriptors, of
/// those that are left when the driver and the rest of the program have had theirs.
pub(super) fn max_files() -> usize {
    const FOR_OTHERS: u64 = 96;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    (limit.current.unwrap_or(u64::MAX).saturating_sub(FOR_OTHERS) / 2).clamp(8, 44) as usize
}
