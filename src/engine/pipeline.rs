//! The sort of one run, from its rows on the host to its sorted batches. Start reading here.

use std::sync::Arc;
use std::time::Instant;

use super::download::Download;
use super::gpu::{MAX_TASKS_PER_WORKER, worker_count};
use super::order::{Permutation, sort_rows};
use super::spec::SortSpec;
use super::upload::Upload;
use super::window;
use super::window_spec::{Window, WindowRows};
use crate::Result;
use crate::columns::{Gather, GatherLimits, OutputColumn};

/// Sorts the rows of `source`. The result holds all the device memory that its batches will need.
pub(super) async fn sort(source: &mut Upload, request: Request) -> Result<Download> {
    // 1. Upload. Most chunks went up as they arrived, and the rest go now.
    let chunks = source.finish().await?;

    let gather = source.on_worker(move |context, budget, stream| {
        let (spec, layout, window) = (
            &context.spec,
            &context.layout,
            request.window(&context.spec),
        );
        let started = chunks.started;
        let mut table = chunks.into_table(context, budget, stream, window)?;
        let uploaded = Instant::now();
        // 2. Order: find the permutation that sorts the table. No row moves.
        let permutation = sort_rows(stream, &table, &layout.keys)?;
        // 3. Windows: compute the window functions or aggregates, which may sort again or keep only some rows.
        let (permutation, functions) = match window {
            Some(window) => window::evaluate(stream, &mut table, layout, window, permutation)?,
            None => (permutation, Vec::new()),
        };
        // 4. Gather: plan the batches that hold each column (a tree of arrays) in that order.
        let (schema, trees) = match request.columns {
            Columns::Output => (spec.output_schema(), &layout.trees[..spec.output_columns]),
            Columns::Pushed => (Arc::clone(&spec.schema), &layout.trees[..]),
        };
        let sorted = trees
            .iter()
            .map(|tree| OutputColumn::rows(tree.clone(), permutation.rows()));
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

    // 5. Download: as the consumer reads, workers run each batch's gather and copy it to the host.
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
        let (limit, is_filtered) = match self.window(spec).map(|window| window.rows) {
            Some(WindowRows::First(rows)) => (Some(rows), false),
            Some(WindowRows::TopRanks { .. } | WindowRows::Groups(_)) => (None, true),
            Some(WindowRows::All) | None => (spec.limit, false),
        };
        GatherLimits {
            rows: permutation.len().min(limit.unwrap_or(usize::MAX)),
            kept_rows: limit.or(is_filtered.then(|| permutation.len())),
            batch_rows: self.batch_rows,
            batch_bytes: self.batch_bytes,
            scratch_bytes: self.scratch_bytes,
            workers: worker_count(),
            max_lanes: MAX_TASKS_PER_WORKER * worker_count(),
        }
    }
}
