//! What a caller asks the engine to do.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use super::sort_key::SortKey;
use super::window_check::{self, Readable, ensure};
use super::window_spec::{Window, WindowFunction};
use crate::{Error, Result};

/// A sort. Rows that tie keep the order in which one input pushed them.
#[derive(Debug, Clone)]
pub struct SortSpec {
    /// The schema of pushed batches: the output columns, then any that only serve as keys.
    pub schema: SchemaRef,
    /// How many leading columns come out.
    pub output_columns: usize,
    /// The keys, most significant first.
    pub keys: Vec<SortKey>,
    /// Only this many rows come out.
    pub limit: Option<usize>,
    /// The most rows in an output batch. A batch also ends at a few megabytes.
    pub batch_size: usize,
    /// The bytes on each GPU that all sorts with this same limit share.
    pub device_memory_limit: Option<usize>,
    /// Window functions or ordered aggregates to compute over the sorted rows.
    pub window: Option<Window>,
}

impl SortSpec {
    /// A sort of all rows and columns.
    pub fn new(schema: SchemaRef, keys: Vec<SortKey>) -> Self {
        let output_columns = schema.fields().len();
        Self {
            schema,
            output_columns,
            keys,
            limit: None,
            batch_size: 8192,
            device_memory_limit: None,
            window: None,
        }
    }

    /// Says why the GPU cannot do this sort, without starting a driver.
    pub fn check(&self) -> Result<()> {
        ensure(!self.keys.is_empty(), "a sort needs a key")?;
        ensure(self.batch_size > 0, "the batch size must be at least 1")?;
        ensure(
            self.output_columns <= self.schema.fields().len(),
            "there are more output columns than columns",
        )?;
        Readable::new(&self.schema).check_keys(self.keys.iter().copied())?;
        let Some(window) = &self.window else {
            return Ok(());
        };
        ensure(self.limit.is_none(), "a window has its own limit")?;
        window_check::check(window, &self.schema, &self.keys)
    }

    /// The schema of the sorted batches.
    pub fn output_schema(&self) -> SchemaRef {
        let columns = self.schema.fields().iter().take(self.output_columns);
        let fields: Vec<_> = columns
            .chain(self.functions().map(|function| &function.field))
            .cloned()
            .collect();
        Arc::new(Schema::new_with_metadata(
            fields,
            self.schema.metadata().clone(),
        ))
    }

    pub(super) fn check_batch(&self, batch: &RecordBatch) -> Result<()> {
        let (found, expected) = (batch.schema_ref(), &self.schema);
        let mut pairs = found.fields().iter().zip(expected.fields());
        if found.fields().len() == expected.fields().len()
            && pairs.all(|(found, expected)| found.data_type() == expected.data_type())
        {
            return Ok(());
        }
        let fault = format!("a batch has the columns {found}, and the sort {expected}");
        Err(Error::InvalidArgument(fault))
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = &WindowFunction> + Clone {
        self.window.iter().flat_map(Window::functions)
    }
}
