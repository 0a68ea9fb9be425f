//! All the runs of a sort, from the one that is filling to those on disk.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use rayon::prelude::*;

use super::open::{OpenRun, Reader};
use super::partitions::in_whole_partitions;
use super::sort::{Sorted, SortedBatch, merge, seal, sort};
use super::spill::max_files;
use super::stored::StoredRun;
use crate::Result;
use crate::engine::compare::BoundaryRow;
use crate::engine::context::SortContext;
use crate::engine::gpu::{TaskHandle, first_result};
use crate::engine::host::BatchStream;
use crate::engine::host_memory::RecoveryCopy;
use crate::engine::host_rows::HostRows;
use crate::engine::pipeline::Columns;
use crate::engine::sizes::StepSizes;
use crate::engine::upload::InputIndex;

/// Under a limit, a run takes at least this many rows before it is cut down, so that the fixed
/// cost of a sort stays small beside that of its rows.
const MIN_ROWS_BEFORE_SELECTING: usize = 1 << 16;
/// Where memory is free, also about a chunk from each input. Half as much gives a first threshold that
/// drops nearly every row.
const MIN_FREE_BYTES_BEFORE_SELECTING: usize = 48 << 20;

/// The runs in the order of their rows: stored, then being sealed, then open. A method that is
/// cancelled at any `await`, or fails, leaves every row in one of the three.
pub(in crate::engine) struct RunSet {
    context: Arc<SortContext>,
    stored: Vec<StoredRun>,
    sealing: VecDeque<(TaskHandle<Vec<StoredRun>>, RecoveryCopy)>,
    open: OpenRun,
    /// The recovery copies of runs whose task has failed or is giving the result.
    handed_over: Vec<RecoveryCopy>,
    /// The last row that can be within the limit.
    pub threshold: Option<BoundaryRow>,
}

impl RunSet {
    pub fn new(context: &Arc<SortContext>) -> Result<Self> {
        let open = OpenRun::new(context)?;
        Ok(Self {
            context: Arc::clone(context),
            stored: Vec::new(),
            sealing: VecDeque::new(),
            open,
            handed_over: Vec::new(),
            threshold: None,
        })
    }

    pub fn sizes(&self) -> StepSizes {
        self.open.sizes()
    }

    /// Waits until a chunk of this size can be added. The bytes are those on the device.
    pub async fn make_room(&mut self, rows: usize, bytes: usize) -> Result<()> {
        if self.is_due_to_select() {
            self.select().await?;
        }
        if !self.open.has_room(rows, bytes) {
            self.seal_open().await?;
        }
        // A run that is sealed from the host holds memory, which a sort that is short of it waits for.
        let is_held_up =
            self.context.memory.is_short() && self.sealing.iter().any(|(_, copy)| copy.is_held());
        self.settle(if is_held_up {
            0
        } else {
            self.context.gpu.device_count()
        })
        .await?;
        self.compact().await?;
        self.open.throttle().await
    }

    pub fn add(&mut self, input: InputIndex, rows: HostRows) {
        self.open.add(input, rows);
    }

    /// Once the host is short of memory, ends the reservations without waiting for more rows.
    pub async fn release_host_memory(&mut self) -> Result<()> {
        self.open.throttle_to(0).await?;
        if self.open.holds_host_memory() {
            self.seal_open().await?;
        }
        self.settle(0).await?;
        self.compact().await
    }

    async fn take_open(&mut self) -> Result<(OpenRun, RecoveryCopy)> {
        // Otherwise the recovery copy would keep rows that the run is about to give up.
        self.open.throttle().await?;
        let run = self.open.take();
        let copy = self.context.memory.keep_for_recovery(run.host_copy());
        Ok((run, copy))
    }

    async fn seal_open(&mut self) -> Result<()> {
        if self.open.rows() > 0 {
            let (run, copy) = self.take_open().await?;
            self.sealing
                .push_back((TaskHandle::on_thread(seal(vec![run], 0)), copy));
            self.open = OpenRun::new(&self.context)?;
        }
        Ok(())
    }

    /// Stores the runs whose sealing is done, and waits while more than `max_sealing` are left.
    async fn settle(&mut self, max_sealing: usize) -> Result<()> {
        while let Some(sealed) = first_result(&mut self.sealing, max_sealing).await
            && let Some((_, copy)) = self.sealing.pop_front()
        {
            for run in sealed.inspect_err(|_| self.handed_over.push(copy.clone()))? {
                self.store(run);
            }
            free(vec![copy], Vec::new()).await?;
        }
        Ok(())
    }

    fn store(&mut self, run: StoredRun) {
        if let Some(last_row) = &run.last_row {
            let SortContext { host, spec, .. } = &*self.context;
            host.note_last_key(&last_row.key(spec.keys[0]));
            self.threshold = Some(last_row.clone());
        }
        self.stored.push(run);
    }

    /// Every input waits while the device selects, so it does so less often if memory is free.
    fn is_due_to_select(&self) -> bool {
        let Some(limit) = self.context.spec.limit else {
            return false;
        };
        let (times, min_bytes) = match self.context.host.is_unlimited() {
            true if self.threshold.is_none() => (6, MIN_FREE_BYTES_BEFORE_SELECTING / 2),
            true => (6, MIN_FREE_BYTES_BEFORE_SELECTING),
            false => (3, 0),
        };
        self.open.rows() >= limit.saturating_mul(times).max(MIN_ROWS_BEFORE_SELECTING)
            && self.open.bytes() >= min_bytes
    }

    /// Cuts the open run down to the limit, so that memory follows the limit and not the input.
    async fn select(&mut self) -> Result<()> {
        self.seal_open().await?;
        self.settle(0).await?;
        if let Some(run) = self.stored.pop_if(|run| run.in_memory().is_some()) {
            let held = run.in_memory().unwrap_or_default();
            for rows in HostRows::group(held.iter().cloned(), self.sizes()) {
                self.open.add(0, rows);
            }
        }
        Ok(())
    }

    /// Merges the newest runs when there are too many, or when they hold memory that the host needs.
    async fn compact(&mut self) -> Result<()> {
        let is_short = self.context.memory.is_short();
        let first_in_memory = self
            .stored
            .iter()
            .position(|run| run.must_spill(&self.context));
        let is_crowded = self.stored.len()
            >= if is_short {
                max_files()
            } else {
                StepSizes::MAX_RUNS
            };
        // Runs of one level are merged together, so that each row is merged few times.
        let first_of_level = || {
            let level = self.stored[self.stored.len() - 2].level;
            self.stored
                .iter()
                .rposition(|run| run.level > level)
                .map_or(0, |last| (last + 1).min(self.stored.len() - 2))
        };
        let Some(first) = first_in_memory.or_else(|| is_crowded.then(first_of_level)) else {
            return Ok(());
        };

        let (context, runs) = (Arc::clone(&self.context), self.stored[first..].to_vec());
        let level = runs[0].level + 1;
        let mut merged = TaskHandle::on_thread(async move {
            let merged = merge(&context, runs, Reader::Merge, 0);
            StoredRun::collect(&context, merged, Columns::Pushed).await
        })
        .await?;
        self.stored.truncate(first);
        merged.level = level;
        self.store(merged);
        Ok(())
    }

    /// Sorts all rows. They stay here too, for [`Self::take_rows`], until [`Self::clear`].
    pub async fn finish(&mut self) -> Result<BoxStream<'static, Result<SortedBatch>>> {
        let (sorted, spec) = (self.sort_all().await?, &self.context.spec);
        Ok(match (sorted.columns, &spec.window) {
            (Columns::Output, _) => sorted.into_batches(),
            (Columns::Pushed, None) => {
                let columns = Vec::from_iter(0..spec.output_columns);
                let output =
                    move |batch: RecordBatch| Ok(SortedBatch::Output(batch.project(&columns)?));
                sorted.batches.map(move |batch| output(batch?)).boxed()
            }
            (Columns::Pushed, Some(window)) => {
                let keys = window.separating_keys(&spec.keys);
                in_whole_partitions(&self.context, sorted.batches, keys)
            }
        })
    }

    async fn sort_all(&mut self) -> Result<Sorted> {
        if self.stored.is_empty() && self.sealing.is_empty() {
            if self.open.rows() == 0 {
                self.context.metrics.note_device(self.open.device());
                return Ok(Sorted {
                    batches: stream::empty().boxed(),
                    columns: Columns::Output,
                });
            }
            let (run, copy) = self.take_open().await?;
            self.handed_over.push(copy);
            return TaskHandle::on_thread(sort(run, Columns::Output, Reader::Caller, 0)).await;
        }
        self.seal_open().await?;
        self.settle(0).await?;
        Ok(Sorted {
            batches: merge(&self.context, self.stored.clone(), Reader::Caller, 0),
            columns: Columns::Pushed,
        })
    }

    /// Lets go of the rows, once the first sorted batch has shown that the sort works.
    pub fn clear(&mut self) -> TaskHandle<()> {
        free(
            std::mem::take(&mut self.handed_over),
            std::mem::take(&mut self.stored),
        )
    }

    /// Stops all work, and gives back every row unless some were only on the device.
    pub fn take_rows(&mut self) -> Option<BatchStream> {
        let sealing = self.sealing.drain(..).map(|(_, copy)| copy);
        let copies: Vec<_> = self
            .handed_over
            .drain(..)
            .chain(sealing)
            .map(|copy| copy.take())
            .chain([self.open.take().host_copy()])
            .collect();
        // The reservations end here, since whoever sorts these rows next makes its own.
        self.context.host.release_all();
        let stored = stream::iter(std::mem::take(&mut self.stored)).flat_map(StoredRun::read);
        let held = copies
            .into_iter()
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .flatten();
        let batches: Vec<_> = held.flat_map(|rows| rows.batches.clone()).collect();
        Some(stored.chain(stream::iter(batches).map(Ok)).boxed())
    }
}

/// Freeing many batches takes milliseconds, so the workers share it.
fn free(copies: Vec<RecoveryCopy>, stored: Vec<StoredRun>) -> TaskHandle<()> {
    TaskHandle::on_worker(move |_| {
        let chunks = copies.iter().filter_map(|copy| copy.take());
        Vec::from_iter(chunks.flatten())
            .into_par_iter()
            .for_each(drop);
        drop(stored);
        Ok(())
    })
}
