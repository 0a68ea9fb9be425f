//! Splits batches by the Hive-style directory, such as `year=2024/month=5`, of each row.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{partition, take};
use arrow::datatypes::{DataType, UInt32Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, ScalarValue, exec_err, not_impl_err};
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::object_store::path::{Path, PathPart};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::expressions::Column;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::budget::Budget;
use super::joined;
use crate::columns::used_bytes;

pub const NULL_NAME: &str = "__HIVE_DEFAULT_PARTITION__";

/// Consecutive rows of one directory.
pub type DirectoryBatch = (Path, RecordBatch);

pub struct Partitioner {
    columns: Vec<usize>,
    converter: RowConverter,
    /// If set, the one column has an index into these in place of a value.
    directories: Option<Vec<Path>>,
}

impl Partitioner {
    pub fn new(config: &FileSinkConfig) -> Result<Self> {
        let (mut columns, mut fields) = (vec![], vec![]);
        for (name, _) in &config.table_partition_cols {
            let column = config.output_schema().index_of(name)?;
            let data_type = config.output_schema().field(column).data_type();
            if !names_a_directory(data_type) {
                return not_impl_err!(
                    "cannot partition by '{name}', whose type is {data_type}. Folders take strings, integers, floats, dates and Booleans"
                );
            }
            columns.push(column);
            fields.push(SortField::new(data_type.clone()));
        }
        let converter = RowConverter::new(fields)?;
        Ok(Self {
            columns,
            converter,
            directories: None,
        })
    }

    /// The same for one `UInt32` column whose values are indices into `directories`.
    pub fn with_directories(self, directories: Vec<Path>) -> Self {
        let directories = Some(directories);
        Self {
            directories,
            ..self
        }
    }

    /// Whether rows in the order of `keys` come one directory after another.
    pub fn is_grouped_by(&self, keys: &Option<LexOrdering>) -> bool {
        let leading = keys.iter().flatten().take(self.columns.len());
        let leading = leading.filter_map(|key| key.expr.downcast_ref().map(Column::index));
        HashSet::<_>::from_iter(leading) == HashSet::from_iter(self.columns.iter().copied())
    }

    /// Splits several batches at once, and keeps their order.
    pub fn split_all(
        self,
        batches: SendableRecordBatchStream,
        is_grouped: bool,
        budget: &Budget,
    ) -> BoxStream<'static, Result<DirectoryBatch>> {
        if self.columns.is_empty() {
            return batches.map_ok(|batch| (Path::default(), batch)).boxed();
        }
        let (partitioner, queue) = (Arc::new(self), budget.splitting.clone());
        let start = move |batch: RecordBatch| {
            let (partitioner, queue) = (partitioner.clone(), queue.clone());
            async move {
                let permit = queue.admit(2 * used_bytes(&batch)).await;
                let task = SpawnedTask::spawn(async move { partitioner.split(&batch, is_grouped) });
                Ok(async move { Ok((joined(task.join().await)?, permit)) })
            }
        };
        let split = batches.and_then(start).try_buffered(usize::MAX);
        split
            .map_ok(|(parts, _permit)| stream::iter(parts).map(Ok))
            .try_flatten()
            .boxed()
    }

    fn split(&self, batch: &RecordBatch, is_grouped: bool) -> Result<Vec<DirectoryBatch>> {
        let values = batch.project(&self.columns)?;
        if is_grouped {
            let runs = partition(values.columns())?.ranges().into_iter();
            let rows_of = |run: Range<usize>| {
                Ok((
                    self.directory(&values, run.start)?,
                    batch.slice(run.start, run.len()),
                ))
            };
            return runs.map(rows_of).collect();
        }
        let keys = self.converter.convert_columns(values.columns())?;
        let mut groups: Vec<(Path, Vec<u32>)> = vec![];
        // Values can differ and still have one name, as two NaNs do.
        let (mut by_key, mut by_name) = (HashMap::new(), HashMap::new());
        for (row, key) in keys.iter().enumerate() {
            let group = match by_key.get(&key) {
                Some(&group) => group,
                None => {
                    let name = self.directory(&values, row)?;
                    let group = *by_name.entry(name.clone()).or_insert_with(|| {
                        groups.push((name, vec![]));
                        groups.len() - 1
                    });
                    by_key.insert(key, group);
                    group
                }
            };
            groups[group].1.push(row as u32);
        }
        let parts = groups.into_iter();
        parts
            .map(|(name, rows)| Ok((name, select(batch, rows)?)))
            .collect()
    }

    fn directory(&self, values: &RecordBatch, row: usize) -> Result<Path> {
        let Some(directories) = &self.directories else {
            return hive_directory(values, row);
        };
        let indices = values.column(0).as_primitive::<UInt32Type>();
        Ok(directories[indices.value(row) as usize].clone())
    }
}

/// The types that DataFusion's own writer takes.
fn names_a_directory(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => names_a_directory(values),
        DataType::Boolean | DataType::Date32 | DataType::Date64 => true,
        other => other.is_string() || other.is_integer() || other.is_floating(),
    }
}

fn hive_directory(values: &RecordBatch, row: usize) -> Result<Path> {
    let columns = values.schema_ref().fields().iter().zip(values.columns());
    let level = columns.map(|(field, column)| {
        let (name, value) = (field.name(), ScalarValue::try_from_array(column, row)?);
        let text = match value.to_string() {
            _ if value.is_null() => NULL_NAME.into(),
            text if text == NULL_NAME => {
                return exec_err!(
                    "the partition column '{name}' holds '{text}', which reads back as NULL"
                );
            }
            text => text,
        };
        Ok(format!("{}={}", escaped(name), escaped(&text)))
    });
    Ok(Path::parse(level.collect::<Result<Vec<_>>>()?.join("/"))?)
}

/// The name or the value of a folder. Hive escapes `=` too, and `Path` does not.
fn escaped(text: &str) -> String {
    // By itself, `..` would be escaped.
    PathPart::from(format!("={text}")).as_ref()[1..].replace('=', "%3D")
}

/// Copies the rows, strings included, so that a partition that waits does not hold the whole batch.
fn select(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    if rows.len() == batch.num_rows() {
        return Ok(batch.clone());
    }
    let rows = UInt32Array::from(rows);
    let copy = |column: &ArrayRef| -> Result<ArrayRef> {
        let taken = take(column, &rows, None)?;
        Ok(match taken.data_type() {
            DataType::Utf8View => Arc::new(taken.as_string_view().gc()),
            DataType::BinaryView => Arc::new(taken.as_binary_view().gc()),
            _ => taken,
        })
    };
    let columns = batch.columns().iter().map(copy).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}
