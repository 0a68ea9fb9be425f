//! Sorts a table on the GPU. It goes in as one input, which keeps ties in order.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::data::{ResultKind, Table, in_parallel, indexed_schema};
use super::keys::{FLOAT_ORDER, KeyedTable};
use crate::engine::{Gpu, SortKey, SortSpec, Sorter, UnlimitedHost};
use crate::progress::TableProgress;
use crate::{GpuSortOptions, Result};

/// The rows of a slice, for which one task generates the indices.
const SLICE_ROWS: usize = 1 << 16;

type EngineInput = BoxStream<'static, Result<RecordBatch>>;

pub(super) async fn sort(
    table: &KeyedTable,
    limit: Option<usize>,
    kind: ResultKind,
    options: &GpuSortOptions,
    progress: &TableProgress,
) -> Result<Table> {
    progress.start(table.rows.num_rows(), limit);
    let gpu = Gpu::open(&options.device).await?;
    let (mut spec, mut batches) = match kind {
        ResultKind::Rows => whole_rows(table),
        ResultKind::Indices => indices_and_keys(&table.with_keys, &table.keys),
    };
    spec.limit = limit;
    // Large batches, since a consumer such as Python imports each one on a single thread.
    spec.batch_size = usize::MAX;
    spec.device_memory_limit = options.device_memory_limit;
    let schema = spec.output_schema();

    let sorter = Sorter::with_float_order(&gpu, spec, FLOAT_ORDER, Arc::new(UnlimitedHost))?;
    let mut input = sorter.input();
    while let Some(batch) = batches.try_next().await? {
        progress.add_read(batch.num_rows());
        input.push(batch).await?;
    }
    input.finish().await?;
    let sorted = sorter.finish().await?;
    let sorted = sorted.inspect_ok(|batch| progress.add_output(batch.num_rows()));
    Ok(Table::new(schema, sorted.try_collect().await?))
}

fn whole_rows(table: &KeyedTable) -> (SortSpec, EngineInput) {
    // In slices, since a limit can filter only the batches that are pushed after it has a
    // threshold.
    let slices: Vec<_> = table.with_keys.slices(SLICE_ROWS).map(Ok).collect();
    let mut spec = SortSpec::new(table.with_keys.schema().clone(), table.keys.clone());
    spec.output_columns = table.rows.schema().fields().len();
    (spec, stream::iter(slices).boxed())
}

fn indices_and_keys(table: &Table, keys: &[SortKey]) -> (SortSpec, EngineInput) {
    let columns = Vec::from_iter(keys.iter().map(|key| key.column));
    let type_of = |&column: &usize| table.schema().field(column).data_type().clone();
    let schema = indexed_schema(columns.iter().map(type_of));
    let keys = keys.iter().zip(1..);
    let keys = keys.map(|(key, column)| SortKey { column, ..*key });
    let mut spec = SortSpec::new(schema.clone(), keys.collect());
    spec.output_columns = 1;

    let batches = in_parallel(table.numbered(SLICE_ROWS), move |slice| {
        let keys = columns.iter().map(|&key| slice.rows.column(key).clone());
        let columns = [slice.indices()].into_iter().chain(keys).collect();
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    });
    (spec, batches)
}
