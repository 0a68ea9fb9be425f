//! All the runs of a sort, from the one that is filling to those on disk.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::{StreamExt, stream};
use rayon::prelude::*;

use super::{Batches, OpenRun, Position, Sizes, Sorted, StoredRun, merge, seal, sort};
use crate::Result;
use crate::engine::BatchStream;
use crate::engine::compare::Bound;
use crate::engine::context::SortContext;
use crate::engine::download::Shape;
use crate::engine::gpu::{Job, first_result};
use crate::engine::host::{Backup, HostRows};

/// Under a limit, a run takes at least this many rows before it is cut down, so that the fixed
/// cost of a sort stays small beside that of its rows.
const LEAST_ROWS_BEFORE_SELECTING: usize = 1 << 16;
/// Where memory is free, also about a chunk from each input.
const LEAST_FREE_BYTES_BEFORE_SELECTING: usize = 48 << 20;

/// The runs in the order of their rows: stored, then being sealed, then open. A method that is
/// cancelled at any `await`, or fails, leaves every row in one of the three.
pub(crate) struct RunSet {
    context: Arc<SortContext>,
    stored: Vec<StoredRun>,
    sealing: VecDeque<(Job<Vec<StoredRun>>, Arc<Backup>)>,
    open: OpenRun,
    /// The backups of runs whose job has failed or is giving the result.
    handed_over: Vec<Arc<Backup>>,
    /// The last row that can be within the limit.
    pub threshold: Option<Bound>,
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

    pub fn sizes(&self) -> Sizes {
        self.open.sizes()
    }

    /// Waits until a chunk of this size can be added.
    pub async fn make_room(&mut self, rows: usize, bytes: usize) -> Result<()> {
        if self.is_due_to_select() {
            self.select().await?;
        }
        if !self.open.has_room(rows, bytes) {
            self.seal_open().await?;
        }
        // A run that is sealed from the host holds memory, which a sort that is short of it waits for.
        let is_held_up = self.context.is_short_of_memory()
            && self
                .sealing
                .iter()
                .any(|(_, backup)| backup.lock().is_some());
        self.settle(if is_held_up {
            0
        } else {
            self.context.gpu.card_count()
        })
        .await?;
        self.compact().await?;
        self.open.throttle().await
    }

    pub fn add(&mut self, position: Position, rows: HostRows) {
        self.open.add(position, rows);
    }

    /// Once the host is short of memory, ends the reservations without waiting for more rows.
    pub async fn release_host_memory(&mut self) -> Result<()> {
        self.open.throttle_to(0).await?;
        if self.open.has_host_copies() {
            self.seal_open().await?;
        }
        self.settle(0).await?;
        self.compact().await
    }

    async fn take_open(&mut self) -> Result<(OpenRun, Arc<Backup>)> {
        // Otherwise the backup would keep host copies that the run is about to give up.
        self.open.throttle().await?;
        let run = self.open.take();
        let backup = self.context.back_up(run.host_copy());
        Ok((run, backup))
    }

    async fn seal_open(&mut self) -> Result<()> {
        if self.open.rows() > 0 {
            let (run, backup) = self.take_open().await?;
            self.sealing.push_back((Job::on_thread(seal(run)), backup));
            self.open = OpenRun::new(&self.context)?;
        }
        Ok(())
    }

    /// Stores the runs whose sealing is done, and waits while more than `most` are left.
    async fn settle(&mut self, most: usize) -> Result<()> {
        while let Some(sealed) = first_result(&mut self.sealing, most).await
            && let Some((_, backup)) = self.sealing.pop_front()
        {
            for run in sealed.inspect_err(|_| self.handed_over.push(backup.clone()))? {
                self.store(run);
            }
            free(vec![backup], Vec::new()).await?;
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
        let (times, least_bytes) = match self.context.host.is_unlimited() {
            true => (6, LEAST_FREE_BYTES_BEFORE_SELECTING),
            false => (3, 0),
        };
        self.open.rows() >= limit.saturating_mul(times).max(LEAST_ROWS_BEFORE_SELECTING)
            && self.open.device_bytes() >= least_bytes
    }

    /// Cuts the open run down to the limit, so that memory follows the limit and not the input.
    async fn select(&mut self) -> Result<()> {
        self.seal_open().await?;
        self.settle(0).await?;
        if let Some(run) = self.stored.pop_if(|run| run.in_memory().is_some()) {
            let (most, held) = (
                self.sizes().chunk_bytes(),
                run.in_memory().unwrap_or_default(),
            );
            for rows in HostRows::group(held.iter().cloned(), most) {
                self.open.add(0, rows);
            }
        }
        Ok(())
    }

    /// Merges the newest runs when there are too many, or when they hold memory that the host needs.
    async fn compact(&mut self) -> Result<()> {
        let is_short = self.context.is_short_of_memory();
        let first_in_memory = self
            .stored
            .iter()
            .position(|run| run.must_spill(&self.context));
        let is_crowded = self.stored.len()
            >= if is_short {
                Sizes::most_files()
            } else {
                Sizes::MOST_RUNS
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
        let mut merged = Job::on_thread(async move {
            StoredRun::collect(&context, merge(&context, runs, Batches::Stored, 0)).await
        })
        .await?;
        self.stored.truncate(first);
        merged.level = level;
        self.store(merged);
        Ok(())
    }

    /// Sorts all rows. They stay here too, for [`Self::take_rows`], until [`Self::clear`].
    pub async fn finish(&mut self) -> Result<Sorted> {
        if self.stored.is_empty() && self.sealing.is_empty() {
            if self.open.rows() == 0 {
                self.context.metrics.note_device(self.open.device());
                return Ok(Sorted {
                    batches: stream::empty().boxed(),
                    shape: Shape::Final,
                });
            }
            let (run, backup) = self.take_open().await?;
            self.handed_over.push(backup);
            return Job::on_thread(sort(run, Shape::Final, Batches::Output, 0)).await;
        }
        self.seal_open().await?;
        self.settle(0).await?;
        Ok(Sorted {
            batches: merge(&self.context, self.stored.clone(), Batches::Output, 0),
            shape: Shape::Rows,
        })
    }

    /// Lets go of the rows, once the first sorted batch has shown that the sort works.
    pub fn clear(&mut self) -> Job<()> {
        free(
            std::mem::take(&mut self.handed_over),
            std::mem::take(&mut self.stored),
        )
    }

    /// Stops all work, and gives back every row unless some were only on the device.
    pub fn take_rows(&mut self) -> Option<BatchStream> {
        let sealing = self.sealing.drain(..).map(|(_, backup)| backup);
        let backups: Vec<_> = self
            .handed_over
            .drain(..)
            .chain(sealing)
            .map(|backup| backup.lock().take())
            .chain([self.open.take().host_copy()])
            .collect();
        // The reservations end here, since whoever sorts these rows next makes its own.
        self.context.host.release_all();
        let stored = stream::iter(std::mem::take(&mut self.stored)).flat_map(StoredRun::read);
        let held = backups
            .into_iter()
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .flatten();
        let batches: Vec<_> = held.flat_map(|rows| rows.batches.clone()).collect();
        Some(stored.chain(stream::iter(batches).map(Ok)).boxed())
    }
}

/// Freeing many batches takes milliseconds, so the workers share it.
fn free(backups: Vec<Arc<Backup>>, stored: Vec<StoredRun>) -> Job<()> {
    Job::on_worker(move |_| {
        let chunks = backups.iter().filter_map(|backup| backup.lock().take());
        Vec::from_iter(chunks.flatten())
            .into_par_iter()
            .for_each(drop);
        drop(stored);
        Ok(())
    })
}
