//! The operator's batches, from those of the engine.
//!
//! The engine gives the rows of a partition that is too large for the device only sorted. DataFusion's
//! operators compute those, in their place among the others.

use std::pin::Pin;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::lock::Mutex;
use futures::stream::{self, BoxStream, Peekable};
use futures::{StreamExt, TryStreamExt};

use super::input::BatchStream;
use super::replay::Replay;
use super::state::OperatorState;
use crate::columns::first_rows;
use crate::engine::{SortedBatch, SortedStream, WindowRows};

/// Batches that are shared out before their last step, so that each output partition does a part of that.
pub enum OutputBatch {
    FromEngine(RecordBatch),
    Finished(RecordBatch),
}

impl OutputBatch {
    fn rows(&mut self) -> &mut RecordBatch {
        let (Self::FromEngine(rows) | Self::Finished(rows)) = self;
        rows
    }

    pub fn finish(self, state: &OperatorState) -> Result<RecordBatch> {
        match (self, &state.finisher) {
            (Self::FromEngine(batch), Some(finisher)) => finisher.apply(&batch),
            (Self::FromEngine(batch) | Self::Finished(batch), _) => Ok(batch),
        }
    }
}

pub type OutputStream = BoxStream<'static, Result<OutputBatch>>;

type SharedSorted = Arc<Mutex<Peekable<BoxStream<'static, crate::Result<SortedBatch>>>>>;

/// `rows` is the number of input rows.
pub fn output_stream(
    state: Arc<OperatorState>,
    context: Arc<TaskContext>,
    sorted: SortedStream,
    rows: usize,
) -> Result<OutputStream> {
    let window_rows = state.rewrite.calls.as_ref().map(|calls| calls.rows);
    let on_cpu = move |state: &OperatorState, batches| {
        let output = Replay::sorted(state, batches)?.execute(state, 0, context.clone())?;
        Ok(output.map_ok(OutputBatch::Finished).boxed())
    };
    match window_rows {
        None => return Ok(sorted.map_ok(OutputBatch::FromEngine).err_into().boxed()),
        // An aggregate with no groups has one row even so.
        Some(WindowRows::Groups(0)) if rows == 0 => return on_cpu(&state, stream::empty().boxed()),
        Some(_) => {}
    }
    let source: SharedSorted = Arc::new(Mutex::new(sorted.with_large_partitions().peekable()));
    let by_kind = stream::unfold(source, |source| async move {
        let is_only_sorted = is_only_sorted(Pin::new(&mut *source.lock().await).peek().await?);
        Some((
            (
                is_only_sorted,
                while_of_kind(source.clone(), is_only_sorted),
            ),
            source,
        ))
    });
    let computed = by_kind.map(move |(is_only_sorted, batches)| match is_only_sorted {
        true => {
            state.note_large_partition();
            on_cpu(&state, batches)
        }
        false => Ok(batches.map_ok(OutputBatch::FromEngine).boxed()),
    });
    // Each part of a large input has its own first rows.
    let limit = match window_rows {
        Some(WindowRows::First(rows)) => rows,
        _ => usize::MAX,
    };
    Ok(first_rows(computed.try_flatten(), limit, OutputBatch::rows).boxed())
}

fn is_only_sorted(batch: &crate::Result<SortedBatch>) -> bool {
    matches!(batch, Ok(SortedBatch::OnlySorted(_)))
}

/// The next batches, while they are of one kind. An error joins any kind, so that no part of a partition
/// is taken for the whole.
fn while_of_kind(source: SharedSorted, are_only_sorted: bool) -> BatchStream {
    let batches = stream::unfold(source, move |source| async move {
        let belongs =
            |next: &crate::Result<_>| next.is_err() || is_only_sorted(next) == are_only_sorted;
        let next = Pin::new(&mut *source.lock().await).next_if(belongs).await?;
        Some((next, source))
    });
    let rows = |(SortedBatch::Output(batch) | SortedBatch::OnlySorted(batch))| batch;
    batches.map_ok(rows).err_into().boxed()
}
