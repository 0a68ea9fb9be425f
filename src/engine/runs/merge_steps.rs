//! Cuts a merge into steps that the device sorts: load a block from the runs, take every row up to
//! the smallest last key, and repeat. No step compares rows one by one on the host.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{Stream, TryStreamExt};

use super::stored::StoredRun;
use crate::Result;
use crate::engine::compare::BoundaryRow;
use crate::engine::context::SortContext;
use crate::engine::estimate::DeviceEstimate;
use crate::engine::host_rows::{HostRows, Reservation};
use crate::engine::sizes::StepSizes;

/// While one step's rows come down, the next one's go up.
pub(super) const STEPS_IN_FLIGHT: usize = 3;
/// Steps of this size go ahead even if the host's budget has no room for them.
const MIN_STEP_BYTES: usize = 4 << 20;

/// Parts of stored batches, each with the index of its run, in the order of the runs. All their rows
/// come before those of the next step.
pub(super) type Step = Vec<(usize, HostRows)>;

pub(super) fn merge_steps(
    context: &Arc<SortContext>,
    runs: Vec<StoredRun>,
) -> impl Stream<Item = Result<Step>> + use<> {
    stream::try_unfold(Merge::new(context, runs), |mut merge| async move {
        Ok(merge.next_step().await?.map(|step| (step, merge)))
    })
}

fn weight(rows: &HostRows) -> usize {
    StepSizes::weight(rows.rows(), rows.size.host.max(rows.size.device))
}

/// Where a merge is in one run. Each `HostRows` has one batch.
struct Cursor {
    unread: BoxStream<'static, Result<HostRows>>,
    /// What is left of a batch that was too large to load at once.
    rest: Option<HostRows>,
    loaded: VecDeque<HostRows>,
}

impl Cursor {
    /// The next rows, which take about `max_bytes` of the device to sort, or less.
    async fn read(
        &mut self,
        context: &SortContext,
        sizes: StepSizes,
        max_bytes: usize,
    ) -> Result<Option<HostRows>> {
        if self.rest.is_none() {
            self.rest = self.unread.try_next().await?;
        }
        let Some(rest) = &mut self.rest else {
            return Ok(None);
        };
        let rows = rest.rows();
        let estimate = DeviceEstimate::new(&context.spec, sizes, rows, rest.size.device);
        let parts = (estimate.table + estimate.ordering).div_ceil(max_bytes);
        Ok(match rows.div_ceil(parts) {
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
    frontier: Vec<(Option<BoundaryRow>, usize)>,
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
            unread: run.read_held(context),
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

    async fn next_step(&mut self) -> Result<Option<Step>> {
        let limit = self.context.spec.device_memory_limit;
        let sizes = StepSizes {
            capacity: self.context.gpu.capacity(limit)?,
        };
        let on_device = sizes.merge_bytes();
        let max_bytes = self
            .block
            .as_ref()
            .map_or(on_device, |(bytes, _)| on_device.min(*bytes));
        // What the last step left over must not fill this one, or it would take a single block.
        let goal = max_bytes.max(self.loaded_bytes + max_bytes / 2);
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
                let rows = slice.rows();
                let taken = cut.map_or(Ok(rows), |(bound, cut_run)| {
                    bound.count_before(&self.context.spec.keys, &slice.batches[0], run <= cut_run)
                })?;
                if taken < rows {
                    step.extend((taken > 0).then(|| (run, slice.split_front(taken))));
                    break;
                }
                step.extend(cursor.loaded.pop_front().map(|slice| (run, slice)));
            }
        }
        let left = self.cursors.iter().flat_map(|cursor| &cursor.loaded);
        self.loaded_bytes = left.map(weight).sum();
        Ok((!step.is_empty()).then_some(step))
    }

    /// Reads a batch of the run that is last in the frontier, and moves it to its new place there.
    async fn load(&mut self, run: usize, sizes: StepSizes) -> Result<()> {
        let max_bytes = sizes.block_bytes(self.cursors.len());
        let next = self.cursors[run]
            .read(&self.context, sizes, max_bytes)
            .await?;
        self.frontier.pop();
        let Some(slice) = next else {
            return Ok(());
        };
        let bound = BoundaryRow::last_of(&slice.batches[0], self.context.floats);
        self.loaded_bytes += weight(&slice);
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
    let mut block = StepSizes {
        capacity: usize::MAX,
    }
    .merge_bytes();
    while block > MIN_STEP_BYTES && reserve(2 * block).is_none() {
        block /= 2;
    }
    (block, reserve(block))
}
