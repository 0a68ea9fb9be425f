//! A table in memory, and the ways in which a sort walks it.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::utils::get_available_parallelism;
use datafusion::common::{Result, plan_err};
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use crate::Error;
use crate::columns::{slices, used_bytes};

/// Batches of one schema. A clone shares their buffers.
#[derive(Clone, Debug)]
pub struct Table {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Table {
    /// Fails if a batch has other column types than `schema`.
    pub fn try_new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        let fits = |batch: &RecordBatch| {
            let mut pairs = batch.columns().iter().zip(schema.fields());
            batch.num_columns() == schema.fields().len()
                && pairs
                    .all(|(column, field)| column.data_type().equals_datatype(field.data_type()))
        };
        match batches.iter().find(|batch| !fits(batch)) {
            Some(odd) => plan_err!("a batch has the columns {}, not {schema}", odd.schema()),
            None => Ok(Self::new(schema, batches)),
        }
    }

    pub(super) fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, batches }
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The rows.
    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    /// The number of rows in all batches.
    pub fn num_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// The rows in order, in slices of at most `max_rows`. Nothing is copied.
    pub fn slices(&self, max_rows: usize) -> impl Iterator<Item = RecordBatch> {
        let batches = self.batches.iter();
        batches.flat_map(move |batch| slices(batch, max_rows))
    }

    /// One column's array in each batch.
    pub(super) fn column(&self, column: usize) -> Vec<ArrayRef> {
        let batches = self.batches.iter();
        batches.map(|batch| batch.column(column).clone()).collect()
    }

    /// The same slices, with the indices of their rows.
    pub(super) fn numbered(&self, max_rows: usize) -> Vec<NumberedSlice> {
        let mut next = 0;
        let number = |rows: RecordBatch| {
            let first = next;
            next += rows.num_rows() as u64;
            NumberedSlice { first, rows }
        };
        self.slices(max_rows).map(number).collect()
    }

    /// The first rows, if there are any.
    pub(super) fn sample(&self) -> Option<RecordBatch> {
        self.slices(8192).next()
    }

    /// About the bytes of one of the first rows, and at least 1.
    pub(super) fn row_bytes(&self) -> usize {
        self.sample()
            .map_or(1, |rows| (used_bytes(&rows) / rows.num_rows()).max(1))
    }
}

/// What a sort returns.
#[derive(Clone, Copy)]
pub(super) enum ResultKind {
    Rows,
    Indices,
}

/// Consecutive rows of a table.
#[derive(Clone, Debug)]
pub(super) struct NumberedSlice {
    first: u64,
    pub rows: RecordBatch,
}

impl NumberedSlice {
    pub fn indices(&self) -> ArrayRef {
        let end = self.first + self.rows.num_rows() as u64;
        Arc::new(UInt64Array::from_iter_values(self.first..end))
    }
}

/// The indices, then columns of these types.
pub(super) fn indexed_schema(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let index = Field::new("index", DataType::UInt64, false);
    let keys = types.into_iter().enumerate();
    let keys = keys.map(|(place, data_type)| Field::new(format!("key{place}"), data_type, true));
    let fields: Vec<_> = [index].into_iter().chain(keys).collect();
    Arc::new(Schema::new(fields))
}

/// Does `work` on each item, on the runtime's threads, and yields the results in order.
pub(super) fn in_parallel<T: Send + 'static, U: Send + 'static>(
    items: Vec<T>,
    work: impl Fn(T) -> crate::Result<U> + Send + Sync + 'static,
) -> BoxStream<'static, crate::Result<U>> {
    let work = Arc::new(work);
    let start = move |item| {
        let work = work.clone();
        SpawnedTask::spawn(async move { work(item) }).join_unwind()
    };
    stream::iter(items)
        .map(start)
        .buffered(2 * get_available_parallelism())
        .map(|joined| joined.unwrap_or_else(|lost| Err(Error::Internal(lost.to_string()))))
        .boxed()
}
