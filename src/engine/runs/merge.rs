//! Merges sorted runs by sorting on the device: load a block from the runs, take every row up to
//! the smallest last key, sort those, and repeat. No step compares rows one by one on the host.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::{Batches, OpenRun, Sizes, Sorted, StoredRun, sort};
use crate::Result;
use crate::engine::BatchStream;
use crate::engine::compare::Bound;
use crate::engine::context::SortContext;
use crate::engine::download::Shape;
use crate::engine::gpu::Job;
use crate::engine::host::{HostRows, Reservation};
use crate::engine::order::scratch_per_row;
use crate::engine::split::slices;

/// While one step's rows come down, the next one's go up.
const STEPS_IN_FLIGHT: usize = 3;
/// Steps of this size go ahead even if the host's budget has no room for them.
const LEAST_STEP_BYTES: usize = 4 << 20;

/// The rows of `runs` in order, with all their columns. Ties keep the order of the runs.
pub(super) fn merge(
    context: &Arc<SortContext>,
    runs: Vec<StoredRun>,
    batches: Batches,
    refusals: u32,
) -> BatchStream {
    let steps = stream::try_unfold(Merge::new(context, runs), |mut merge| async move {
        Ok(merge.next_step().await?.map(|step| (step, merge)))
    });
    let batch_size = if batches == Batches::Output {
        context.spec.batch_size
    } else {
        usize::MAX
    };
    let (limit, context) = (context.spec.limit, Arc::clone(context));
    let sorted = steps
        .map_ok(move |step| sort_step(&context, step, batches, refusals))
        .try_buffered(STEPS_IN_FLIGHT)
        .try_flatten();
    let batches = sorted
        .map_ok(move |batch| stream::iter(slices(batch, batch_size).map(Ok)))
        .try_flatten();
    take_rows(batches.boxed(), limit.unwrap_or(usize::MAX))
}

fn sort_step(
    context: &Arc<SortContext>,
    step: Vec<(usize, Slice)>,
    batches: Batches,
    refusals: u32,
) -> Job<BatchStream> {
    let context = Arc::clone(context);
    Job::on_thread(async move {
        if step.iter().all(|(run, _)| *run == step[0].0) {
            return Ok(stream::iter(step).map(|(_, slice)| Ok(slice.batch)).boxed());
        }
        let mut run = OpenRun::new(&context)?;
        let pieces = step.into_iter().map(
            |(
                _,
                Slice {
                    batch,
                    bytes,
                    reservations,
                },
            )| HostRows {
                batches: vec![batch],
                bytes,
                reservations,
            },
        );
        for chunk in HostRows::group(pieces, run.sizes().chunk_bytes()) {
            run.add(0, chunk);
        }
        sort(run, Shape::Rows, batches, refusals)
            .await
            .map(|Sorted { batches, .. }| batches)
    })
}

fn take_rows(batches: BatchStream, rows: usize) -> BatchStream {
    let taken = stream::try_unfold((batches, rows), |(mut batches, left)| async move {
        let batch = if left == 0 {
            None
        } else {
            batches.try_next().await?
        };
        Ok(batch.map(|batch| match batch.num_rows() {
            rows if rows <= left => (batch, (batches, left - rows)),
            _ => (batch.slice(0, left), (batches, 0)),
        }))
    });
    taken.boxed()
}

/// Consecutive rows of a stored batch.
struct Slice {
    batch: RecordBatch,
    bytes: usize,
    reservations: Vec<Arc<Reservation>>,
}

impl Slice {
    fn of(mut stored: HostRows) -> Self {
        Self {
            bytes: Sizes::weight(stored.rows(), stored.bytes),
            batch: stored.batches.swap_remove(0),
            reservations: stored.reservations,
        }
    }

    /// Removes and returns the first `rows` rows.
    fn split_front(&mut self, rows: usize) -> Self {
        let (total, whole) = (self.batch.num_rows(), self.batch.clone());
        let bytes = self.bytes * rows / total;
        (self.batch, self.bytes) = (whole.slice(rows, total - rows), self.bytes - bytes);
        Self {
            batch: whole.slice(0, rows),
            bytes,
            reservations: self.reservations.clone(),
        }
    }
}

struct Cursor {
    unread: BoxStream<'static, Result<HostRows>>,
    /// What is left of a batch that was too large to load at once.
    rest: Option<Slice>,
    loaded: VecDeque<Slice>,
}

impl Cursor {
    /// The next rows, which take about `most` bytes of the device to sort, or less.
    async fn read(&mut self, context: &SortContext, most: usize) -> Result<Option<Slice>> {
        if self.rest.is_none() {
            self.rest = self.unread.try_next().await?.map(Slice::of);
        }
        let Some(rest) = &mut self.rest else {
            return Ok(None);
        };
        let rows = rest.batch.num_rows();
        let bytes = context.layout.device_bytes(rest.bytes) + rows * scratch_per_row(&context.spec);
        Ok(match rows.div_ceil(bytes.div_ceil(most)) {
            part if part < rows => Some(rest.split_front(part)),
            _ => self.rest.take(),
        })
    }
}

struct Merge {
    context: Arc<SortContext>,
    cursors: Vec<Cursor>,
    /// The last loaded row of each run that may have more, latest first. Among ties, the later run
    /// is the later. `None` comes before every row: the run has not been read yet.
    frontier: Vec<(Option<Bound>, usize)>,
    loaded_bytes: usize,
    /// For blocks that are read from disk: their size, and the reservation that covers them.
    block: Option<(usize, Option<Reservation>)>,
}

impl Merge {
    fn new(context: &Arc<SortContext>, runs: Vec<StoredRun>) -> Self {
        let block = runs
            .iter()
            .any(|run| run.in_memory().is_none())
            .then(|| reserve_blocks(context));
        let frontier = (0..runs.len()).rev().map(|run| (None, run)).collect();
        let cursors = runs.into_iter().map(|run| Cursor {
            unread: run.read_held(),
            rest: None,
            loaded: VecDeque::new(),
        });
        Self {
            context: Arc::clone(context),
            cursors: cursors.collect(),
            frontier,
            loaded_bytes: 0,
            block,
        }
    }

    /// The slices of the next step with their runs, in the order of the runs.
    async fn next_step(&mut self) -> Result<Option<Vec<(usize, Slice)>>> {
        let limit = self.context.spec.device_memory_limit;
        let sizes = Sizes {
            capacity: self.context.gpu.capacity(limit)?,
        };
        let on_device = sizes.merge_bytes();
        let most_bytes = self
            .block
            .as_ref()
            .map_or(on_device, |(bytes, _)| on_device.min(*bytes));
        // What the last step left over must not fill this one, or it would take a single block.
        let goal = most_bytes.max(self.loaded_bytes + most_bytes / 2);
        // Always read from the run that holds the others back. Its last row is then the cut.
        while let Some((bound, run)) = self.frontier.last() {
            if bound.is_some() && !self.cursors[*run].loaded.is_empty() && self.loaded_bytes >= goal
            {
                break;
            }
            self.load(*run, sizes).await?;
        }
        let cut = self
            .frontier
            .last()
            .and_then(|(bound, run)| Some((bound.as_ref()?, *run)));
        let mut step = Vec::new();
        for (run, cursor) in self.cursors.iter_mut().enumerate() {
            while let Some(slice) = cursor.loaded.front_mut() {
                let rows = slice.batch.num_rows();
                let taken = cut.map_or(Ok(rows), |(bound, cut_run)| {
                    bound.count_before(&self.context.spec.keys, &slice.batch, run <= cut_run)
                })?;
                if taken < rows {
                    step.extend((taken > 0).then(|| (run, slice.split_front(taken))));
                    break;
                }
                step.extend(cursor.loaded.pop_front().map(|slice| (run, slice)));
            }
        }
        self.loaded_bytes -= step.iter().map(|(_, slice)| slice.bytes).sum::<usize>();
        Ok((!step.is_empty()).then_some(step))
    }

    /// Reads a batch of the run that is last in the frontier, and moves it to its new place there.
    async fn load(&mut self, run: usize, sizes: Sizes) -> Result<()> {
        let most = sizes.block_bytes(self.cursors.len());
        let next = self.cursors[run].read(&self.context, most).await?;
        self.frontier.pop();
        let Some(slice) = next else {
            return Ok(());
        };
        let bound = Bound::last_of(&slice.batch, self.context.floats);
        self.loaded_bytes += slice.bytes;
        self.cursors[run].loaded.push_back(slice);

        let mut failure = Ok(());
        let place = self.frontier.partition_point(|(other, other_run)| {
            let order = other.as_ref().map_or(Ok(Ordering::Less), |other| {
                other.compare(&self.context.spec.keys, &bound)
            });
            order
                .map_err(|error| failure = Err(error))
                .is_ok_and(|order| order.then(other_run.cmp(&run)).is_gt())
        });
        self.frontier.insert(place, (Some(bound), run));
        failure
    }
}

/// The largest block for which the host has room, counting the steps in flight. It takes at most
/// half of that room, since the consumer needs some too.
fn reserve_blocks(context: &SortContext) -> (usize, Option<Reservation>) {
    let reserve = |block: usize| Reservation::try_new(&context.host, block * (STEPS_IN_FLIGHT + 1));
    let mut block = Sizes {
        capacity: usize::MAX,
    }
    .merge_bytes();
    while block > LEAST_STEP_BYTES && reserve(2 * block).is_none() {
        block /= 2;
    }
    (block, reserve(block))
}
