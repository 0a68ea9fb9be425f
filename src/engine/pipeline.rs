//! The sort of one run, from its rows on the host to its sorted batches. Start reading here.

use std::sync::Arc;
use std::time::Instant;

use super::download::Download;
use super::gpu::{MAX_TASKS_PER_WORKER, worker_count};
use super::order::{Permutation, sort_rows};
use super::spec::{SortSpec, Window};
use super::upload::Upload;
use super::window;
use crate::Result;
use crate::columns::{Gather, GatherLimits, OutputColumn};

/// Sorts the rows of `source`. The result holds all the device memory that its batches will need.
pub(super) async fn sort(source: &mut Upload, request: Request) -> Result<Download> {
    // The source: chunks that did not go up as they arrived go up now.
    let chunks = source.finish().await?;

    let gather = source.on_worker(move |context, budget, stream| {
        let (spec, layout, window) = (
            &context.spec,
            &context.layout,
            request.window(&context.spec),
        );
        // 1. Index the chunks as one table.
        let started = chunks.started;
        let table = chunks.into_table(context, budget, stream, window)?;
        let uploaded = Instant::now();
        // 2. Find the order of its rows. None of them moves.
        let permutation = sort_rows(stream, &table, &layout.keys)?;
        // 3. Compute the window functions. A filter on one of them shortens the permutation.
        let (permutation, functions) = match window {
            Some(window) => window::evaluate(stream, &table, layout, window, permutation)?,
            None => (permutation, Vec::new()),
        };
        // 4. Plan the gather of each column in that order, a device batch at a time.
        let (schema, trees) = match request.columns {
            Columns::Output => (spec.output_schema(), &layout.trees[..spec.output_columns]),
            Columns::Pushed => (Arc::clone(&spec.schema), &layout.trees[..]),
        };
        let sorted = trees
            .iter()
            .map(|tree| OutputColumn::Rows(tree, permutation.rows()));
        let limits = request.limits(spec, &permutation);
        let gather = Gather::plan(
            stream,
            table,
            schema,
            sorted.chain(functions).collect(),
            limits,
        )?;

        (context.metrics).note_sort(budget.gpu.device, uploaded - started, uploaded.elapsed());
        Ok(gather)
    });

    // The sink: workers gather each device batch and download it, as the consumer reads.
    Ok(Download::new(gather.await?))
}

/// The columns that a sorted run gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Columns {
    /// The sort's output columns and window functions.
    Output,
    /// Every column that was pushed, to be merged later.
    Pushed,
}

/// What is wanted of a run.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub columns: Columns,
    /// The most rows, and about the most bytes, in a batch.
    pub batch_rows: usize,
    pub batch_bytes: usize,
    /// The device memory for gathering.
    pub scratch_bytes: usize,
}

impl Request {
    fn window(self, spec: &SortSpec) -> Option<&Window> {
        (spec.window.as_ref()).filter(|_| self.columns == Columns::Output)
    }

    fn limits(self, spec: &SortSpec, permutation: &Permutation) -> GatherLimits {
        let is_filtered = self
            .window(spec)
            .is_some_and(|window| window.keep.is_some());
        GatherLimits {
            rows: permutation.len().min(spec.limit.unwrap_or(usize::MAX)),
            kept_rows: spec.limit.or(is_filtered.then(|| permutation.len())),
            batch_rows: self.batch_rows,
            batch_bytes: self.batch_bytes,
            scratch_bytes: self.scratch_bytes,
            workers: worker_count(),
            max_lanes: MAX_TASKS_PER_WORKER * worker_count(),
        }
    }
}
