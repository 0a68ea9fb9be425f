//! Sorts and merges runs, and halves them when the GPU refuses memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::merge_steps::{STEPS_IN_FLIGHT, Step, merge_steps};
use super::open::{OpenRun, Reader};
use super::stored::StoredRun;
use crate::columns::{first_rows, slices};
use crate::engine::context::SortContext;
use crate::engine::gpu::TaskHandle;
use crate::engine::host::BatchStream;
use crate::engine::pipeline::Columns;
use crate::{Error, Result};

/// How many refusals of device memory in a row one step outlasts. Each halves what it asks for.
const MAX_REFUSALS: u32 = 16;

/// Sorted batches, and which columns they have.
pub(super) struct Sorted {
    pub batches: BatchStream,
    pub columns: Columns,
}

impl Sorted {
    pub fn into_batches(self) -> BoxStream<'static, Result<SortedBatch>> {
        match self.columns {
            Columns::Output => self.batches.map_ok(SortedBatch::Output).boxed(),
            Columns::Pushed => self.batches.map_ok(SortedBatch::OnlySorted).boxed(),
        }
    }
}

/// A batch of a sort that has a window.
#[derive(Debug)]
pub enum SortedBatch {
    /// Rows of the output.
    Output(RecordBatch),
    /// Sorted rows with all pushed columns, for which the device had no room to compute the window.
    /// Consecutive batches of this kind hold whole partitions.
    OnlySorted(RecordBatch),
}

fn can_retry(error: &Error, refusals: u32) -> bool {
    matches!(error, Error::DeviceMemory(_)) && refusals < MAX_REFUSALS
}

/// Sorts a run for a consumer that may stall. If the GPU refuses, the result is merged from smaller
/// runs, and has all pushed columns. `refusals` counts those that led to this run.
pub(super) fn sort(
    mut run: OpenRun,
    columns: Columns,
    reader: Reader,
    refusals: u32,
) -> BoxFuture<'static, Result<Sorted>> {
    async move {
        let context = Arc::clone(run.context());
        match run.sort_and_park(columns, reader).await {
            Err(error) if can_retry(&error, refusals) => {
                let runs = seal(run.split_after_refusal()?, refusals + 1).await?;
                Ok(Sorted {
                    batches: merge(&context, runs, reader, refusals + 1),
                    columns: Columns::Pushed,
                })
            }
            sorted => sorted.map(|batches| Sorted { batches, columns }),
        }
    }
    .boxed()
}

/// Sorts runs and takes them off the device: each as one stored run, or several if the GPU refuses.
pub(super) async fn seal(runs: Vec<OpenRun>, refusals: u32) -> Result<Vec<StoredRun>> {
    let mut stored = Vec::new();
    for mut run in runs {
        match run.sort_for_storing().await {
            Err(error) if can_retry(&error, refusals) => {
                stored.extend(Box::pin(seal(run.split_after_refusal()?, refusals + 1)).await?);
            }
            sorted => {
                stored.push(StoredRun::collect(run.context(), sorted?, Columns::Pushed).await?)
            }
        }
    }
    Ok(stored)
}

/// The rows of `runs` in order, with all pushed columns. Ties keep the order of the runs.
pub(super) fn merge(
    context: &Arc<SortContext>,
    runs: Vec<StoredRun>,
    reader: Reader,
    refusals: u32,
) -> BatchStream {
    let batch_rows = match reader {
        Reader::Caller => context.spec.batch_size,
        Reader::Merge => usize::MAX,
    };
    let (limit, context) = (context.spec.limit, Arc::clone(context));
    let batches = merge_steps(&context, runs)
        .map_ok(move |step| sort_step(&context, step, reader, refusals))
        .try_buffered(STEPS_IN_FLIGHT)
        .try_flatten()
        .map_ok(move |batch| stream::iter(slices(batch, batch_rows).map(Ok)))
        .try_flatten();
    first_rows(batches, limit.unwrap_or(usize::MAX), |batch| batch).boxed()
}

fn sort_step(
    context: &Arc<SortContext>,
    step: Step,
    reader: Reader,
    refusals: u32,
) -> TaskHandle<BatchStream> {
    let context = Arc::clone(context);
    TaskHandle::on_thread(async move {
        let is_one_run = step.iter().all(|(run, _)| *run == step[0].0);
        let pieces = step.into_iter().map(|(_, rows)| rows);
        if is_one_run {
            return Ok(stream::iter(pieces.flat_map(|rows| rows.batches))
                .map(Ok)
                .boxed());
        }
        let run = OpenRun::of(&context, pieces)?;
        Ok(sort(run, Columns::Pushed, reader, refusals).await?.batches)
    })
}
