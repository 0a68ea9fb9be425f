//! What a caller asks the engine to do.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};

use crate::keys::Flattening;
use crate::{Error, Result};

/// One key of a sort.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SortKey {
    /// The key's column in [`SortSpec::schema`].
    pub column: usize,
    /// Its direction, and where its nulls go.
    pub options: SortOptions,
}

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
    /// Window functions to compute over the sorted rows.
    pub window: Option<Window>,
}

/// Window functions whose partitions and order are the keys of a sort.
#[derive(Debug, Clone)]
pub struct Window {
    /// How many leading keys make the partition.
    pub partition_keys: usize,
    /// Columns that follow the output columns.
    pub functions: Vec<(FieldRef, WindowFunction)>,
    /// Only rows whose ranking is at most this come out.
    pub keep: Option<(Ranking, u64)>,
}

impl Window {
    /// Whether anything depends on which rows tie.
    pub(super) fn has_ranks(&self) -> bool {
        let rankings = self
            .functions
            .iter()
            .filter_map(|(_, function)| match function {
                WindowFunction::Ranking(ranking) => Some(*ranking),
                WindowFunction::Shift { .. } => None,
            });
        let mut rankings = rankings.chain(self.keep.map(|(ranking, _)| ranking));
        rankings.any(|ranking| ranking != Ranking::RowNumber)
    }
}

/// A row's place in its partition, from 1, as a `UInt64`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ranking {
    /// SQL's `row_number`.
    RowNumber,
    /// SQL's `rank`.
    Rank,
    /// SQL's `dense_rank`.
    DenseRank,
}

/// A window function that the sorted order alone answers.
#[derive(Debug, Clone)]
pub enum WindowFunction {
    /// The row's place.
    Ranking(Ranking),
    /// SQL's `lead`, or `lag` with a negative offset.
    Shift {
        /// The column to read.
        column: usize,
        /// How many rows further on.
        offset: i64,
        /// One row of the column's type, for offsets that leave the partition.
        default: ArrayRef,
    },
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
        for key in &self.keys {
            Flattening::new(self.type_of(key.column)?, key.options)?;
        }
        let Some(window) = &self.window else {
            return Ok(());
        };
        ensure(self.limit.is_none(), "a window cannot have a limit")?;
        ensure(
            window.partition_keys <= self.keys.len(),
            "there are more partition keys than keys",
        )?;
        window
            .functions
            .iter()
            .try_for_each(|(field, function)| match function {
                WindowFunction::Ranking(_) => ensure(
                    field.data_type() == &DataType::UInt64,
                    "a ranking is a UInt64",
                ),
                WindowFunction::Shift {
                    column, default, ..
                } => {
                    let data_type = self.type_of(*column)?;
                    ensure(
                        default.len() == 1
                            && default.data_type() == data_type
                            && field.data_type() == data_type,
                        "a shift and its one-row default have the type of its column",
                    )
                }
            })
    }

    /// The schema of the sorted batches.
    pub fn output_schema(&self) -> SchemaRef {
        let columns = self.schema.fields().iter().take(self.output_columns);
        let fields: Vec<_> = columns
            .chain(self.functions().iter().map(|(field, _)| field))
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

    pub(super) fn functions(&self) -> &[(FieldRef, WindowFunction)] {
        self.window.as_ref().map_or(&[], |window| &window.functions)
    }

    fn type_of(&self, column: usize) -> Result<&DataType> {
        let field = self.schema.fields().get(column);
        field
            .map(|field| field.data_type())
            .ok_or_else(|| Error::InvalidArgument(format!("there is no column {column}")))
    }
}

fn ensure(holds: bool, rule: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::InvalidArgument(rule.into()))
    }
}
