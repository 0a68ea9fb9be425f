//! Sorts a table with DataFusion's operators.
//!
//! They see only the keys and each row's index, which is the last key and so breaks ties. The rows
//! are then gathered by those indices.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, new_empty_array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef, UInt64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::utils::get_available_parallelism;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::prelude::SessionConfig;
use futures::{TryStreamExt, stream};

use super::data::{NumberedSlice, ResultKind, Table, in_parallel, indexed_schema};
use super::keys::{FLOAT_ORDER, KeyedTable, decoded};
use crate::columns::{HostColumn, in_fitting_batches};
use crate::engine::SortKey;
use crate::progress::TableProgress;

const SLICE_ROWS: usize = 8192;

pub(super) async fn sort(
    keyed: &KeyedTable,
    limit: Option<usize>,
    kind: ResultKind,
    progress: &TableProgress,
) -> Result<Table> {
    let table = &keyed.rows;
    progress.start(table.num_rows(), limit);
    if matches!(kind, ResultKind::Rows) && u32::try_from(table.num_rows()).is_err() {
        return Err(exec_datafusion_err!(
            "the CPU sorts fewer than 2^32 rows of a table"
        ));
    }
    let indices = match limit {
        Some(0) => vec![],
        _ => sorted_indices(keyed, limit, batch_rows(table, limit, kind), progress).await?,
    };
    match kind {
        ResultKind::Indices => Ok(Table::new(indexed_schema([]), indices)),
        ResultKind::Rows => gather(table, indices).await,
    }
}

/// The rows of an output batch. Batches are large, since a consumer imports each one on a single
/// thread, but numerous enough for every thread to gather some.
fn batch_rows(table: &Table, limit: Option<usize>, kind: ResultKind) -> usize {
    const MIN_BATCHES: usize = 64;
    const BATCH_BYTES: usize = 2 << 20;
    let row_bytes = match kind {
        ResultKind::Rows => table.row_bytes(),
        ResultKind::Indices => size_of::<u64>(),
    };
    let rows = table.num_rows().min(limit.unwrap_or(usize::MAX));
    (BATCH_BYTES / row_bytes).clamp(1, rows.div_ceil(MIN_BATCHES).max(SLICE_ROWS))
}

async fn sorted_indices(
    keyed: &KeyedTable,
    limit: Option<usize>,
    batch_rows: usize,
    progress: &TableProgress,
) -> Result<Vec<RecordBatch>> {
    let table = &keyed.with_keys;
    let keys = keyed.keys.iter().map(|key| Key::new(*key, table));
    let keys: Arc<[Key]> = keys.collect::<Result<_>>()?;
    let schema = indexed_schema(keys.iter().map(|key| key.data_type.clone()));
    let by = |at, options| {
        PhysicalSortExpr::new(Arc::new(Column::new(schema.field(at).name(), at)), options)
    };
    let by_keys = keys.iter().zip(1..).map(|(key, at)| by(at, key.options));
    let ordering = LexOrdering::new(by_keys.chain([by(0, SortOptions::default())]));
    let ordering = ordering.expect("the index is a key");

    let slices = table.numbered(SLICE_ROWS);
    let each = slices.len().div_ceil(get_available_parallelism());
    if each == 0 {
        return Ok(vec![]);
    }
    let partitions = slices.chunks(each).map(|slices| {
        Arc::new(Partition {
            schema: schema.clone(),
            keys: keys.clone(),
            slices: slices.to_vec(),
            progress: progress.clone(),
        }) as _
    });
    let input =
        StreamingTableExec::try_new(schema.clone(), partitions.collect(), None, [], false, None)?;
    let limit = limit.filter(|&limit| limit < table.num_rows());
    let sorts = SortExec::new(ordering.clone(), Arc::new(input))
        .with_preserve_partitioning(true)
        .with_fetch(limit);
    let merge = SortPreservingMergeExec::new(ordering, Arc::new(sorts)).with_fetch(limit);

    let config = SessionConfig::new().with_batch_size(batch_rows);
    let context = Arc::new(TaskContext::default().with_session_config(config));
    let sorted = execute_stream(Arc::new(merge), context)?;
    let sorted = sorted.inspect_ok(|batch| progress.add_output(batch.num_rows()));
    let indices = sorted.and_then(|batch| async move { Ok(batch.project(&[0])?) });
    indices.try_collect().await
}

async fn gather(table: &Table, indices: Vec<RecordBatch>) -> Result<Table> {
    let schema = table.schema().clone();
    let is_whole = indices.iter().map(RecordBatch::num_rows).sum::<usize>() == table.num_rows();
    let columns = Vec::from_iter(schema.fields().iter().enumerate().map(|(column, field)| {
        let column = HostColumn::new(field, table.column(column));
        if is_whole {
            column.gathered_whole()
        } else {
            column
        }
    }));
    let pieces = in_parallel(indices, move |indices| {
        let indices = indices.column(0).as_primitive::<UInt64Type>().values();
        let rows: Vec<_> = indices.iter().map(|&index| index as u32).collect();
        Ok(in_fitting_batches(0..rows.len(), &|part| {
            let gathered = columns
                .iter()
                .map(|column| column.gather(&rows[part.clone()]));
            RecordBatch::try_new(schema.clone(), gathered.collect::<Result<_, _>>()?)
        })?)
    });
    Ok(Table::new(
        table.schema().clone(),
        pieces.try_concat().await?,
    ))
}

/// A key as DataFusion is given it.
///
/// All but integers go in Arrow's row format. TopK orders floats and lists differently from the
/// full sort, and a merge can overflow dictionary keys and 32-bit offsets.
#[derive(Debug)]
struct Key {
    column: usize,
    encoder: Option<RowConverter>,
    data_type: DataType,
    options: SortOptions,
}

impl Key {
    fn new(SortKey { column, options }: SortKey, table: &Table) -> Result<Self> {
        let field = table.schema().field(column);
        let data_type = field.data_type().clone();
        if data_type.is_primitive() && !data_type.is_floating() {
            return Ok(Self {
                column,
                encoder: None,
                data_type,
                options,
            });
        }
        let data_type = decoded(&new_empty_array(&data_type))?.data_type().clone();
        let encoder = RowConverter::new(vec![SortField::new_with_options(data_type, options)])
            .map_err(|error| {
                DataFusionError::from(error).context(format!("column '{}'", field.name()))
            })?;
        Ok(Self {
            column,
            encoder: Some(encoder),
            data_type: DataType::LargeBinary,
            options: SortOptions::default(),
        })
    }

    fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let values = rows.column(self.column).clone();
        let Some(encoder) = &self.encoder else {
            return Ok(values);
        };
        // The encoder would go through all of a dictionary's values for each slice.
        let values = decoded(&FLOAT_ORDER.comparable(&values))?;
        let encoded = encoder.convert_columns(&[values])?;
        Ok(Arc::new(LargeBinaryArray::from_iter_values(&encoded)))
    }
}

#[derive(Debug)]
struct Partition {
    schema: SchemaRef,
    keys: Arc<[Key]>,
    slices: Vec<NumberedSlice>,
    progress: TableProgress,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, keys) = (self.schema.clone(), self.keys.clone());
        let progress = self.progress.clone();
        let batches = self.slices.clone().into_iter().map(move |slice| {
            progress.add_read(slice.rows.num_rows());
            let keys = keys.iter().map(|key| key.values(&slice.rows));
            let columns = [Ok(slice.indices())].into_iter().chain(keys);
            Ok(RecordBatch::try_new(
                schema.clone(),
                columns.collect::<Result<_>>()?,
            )?)
        });
        Box::pin(RecordBatchStreamAdapter::new(
            self.schema.clone(),
            stream::iter(batches),
        ))
    }
}
