//! A run that is taking rows, and the memory that it holds on the device and on the host.

use std::sync::Arc;

use futures::StreamExt;

use super::stored::StoredRun;
use crate::device::Device;
use crate::engine::context::SortContext;
use crate::engine::download::{Claims, Download};
use crate::engine::estimate::DeviceEstimate;
use crate::engine::gpu::{DeviceBudget, Lease};
use crate::engine::host::BatchStream;
use crate::engine::host_memory::SharedBuffers;
use crate::engine::host_rows::HostRows;
use crate::engine::pipeline::{self, Columns, Request};
use crate::engine::sizes::StepSizes;
use crate::engine::upload::{Chunk, InputIndex, Upload};
use crate::{Error, Result};

/// What a run may hold outside the host's budget, so that runs are not tiny when that is.
pub(super) const MAX_UNRESERVED_BYTES: usize = 8 << 20;

/// Who reads a sorted run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reader {
    /// The caller, who chose the rows of a batch.
    Caller,
    /// A later merge, which needs batches that are small beside the budget.
    Merge,
}

/// What happens to a chunk as it arrives. A run only moves down this list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It goes up if the budget lets it park, and the host keeps its copy.
    KeepingCopies,
    /// The host is short of memory or has no use for a copy, so that is dropped after the upload.
    DroppingCopies,
    /// The GPU has refused memory, so it waits on the host until the sort.
    Refused,
}

pub(super) struct OpenRun {
    upload: Upload,
    state: State,
    lease: Lease,
    /// The budget's capacity when the run began.
    planned_capacity: usize,
    /// The dictionaries and text that its rows point to.
    shared: SharedBuffers,
    /// Host bytes that no reservation covers, and that only sealing the run would free.
    unreserved_bytes: usize,
}

impl OpenRun {
    pub fn new(context: &Arc<SortContext>) -> Result<Self> {
        Ok(Self::on(context, context.next_device(None)?))
    }

    /// A run of these rows, which are in order of arrival.
    pub fn of(
        context: &Arc<SortContext>,
        rows: impl IntoIterator<Item = HostRows>,
    ) -> Result<Self> {
        let mut run = Self::new(context)?;
        HostRows::group(rows, run.sizes())
            .into_iter()
            .for_each(|chunk| run.add(0, chunk));
        Ok(run)
    }

    fn on(context: &Arc<SortContext>, budget: DeviceBudget) -> Self {
        Self {
            state: State::KeepingCopies,
            lease: Lease::new(&budget.memory),
            planned_capacity: budget.memory.capacity(),
            upload: Upload::new(context, budget),
            shared: SharedBuffers::default(),
            unreserved_bytes: 0,
        }
    }

    /// Moves the rows out, and leaves an empty run on the same GPU.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::on(self.context(), self.upload.budget.clone()))
    }

    pub fn context(&self) -> &Arc<SortContext> {
        &self.upload.context
    }

    pub fn device(&self) -> Device {
        self.upload.budget.gpu.device
    }

    pub fn rows(&self) -> usize {
        self.upload.rows()
    }

    /// The size of its rows, with what they point to on the host.
    pub fn bytes(&self) -> usize {
        self.estimate(0, 0).table + self.shared.bytes
    }

    pub fn sizes(&self) -> StepSizes {
        StepSizes {
            capacity: self.upload.budget.memory.capacity(),
        }
    }

    /// For its rows and these further ones.
    fn estimate(&self, more_rows: usize, more_bytes: usize) -> DeviceEstimate {
        let (rows, bytes) = (
            self.rows() + more_rows,
            self.upload.device_bytes() + more_bytes,
        );
        DeviceEstimate::new(&self.context().spec, self.sizes(), rows, bytes)
    }

    /// Whether the run can take `rows` more rows of this device size. An empty run takes anything.
    pub fn has_room(&self, rows: usize, bytes: usize) -> bool {
        let working = self.estimate(rows, bytes).while_sorting() - self.lease.parked();
        self.rows() == 0
            || (self.rows() + rows <= StepSizes::MAX_RUN_ROWS
                && working <= self.sizes().run_bytes()
                && self.unreserved_bytes < MAX_UNRESERVED_BYTES)
    }

    pub fn add(&mut self, input: InputIndex, rows: HostRows) {
        let more = self.estimate(0, rows.size.device).table - self.estimate(0, 0).table;
        let is_parked = self.state != State::Refused && self.lease.try_park_more(more);
        if !is_parked && rows.reservations.is_empty() {
            self.unreserved_bytes += rows.size.host;
        }
        let (context, known_bytes) = (&self.upload.context, self.shared.unreserved_bytes);
        self.shared.add(&context.memory, &context.layout, &rows);
        // The next run would need what the first chunk points to as well, so sealing would not free that.
        if self.upload.rows() > 0 {
            self.unreserved_bytes += self.shared.unreserved_bytes - known_bytes;
        }
        self.upload.add(Chunk::new(input, rows), is_parked);
    }

    /// Waits until another upload may start. A chunk that the GPU refuses stays on the host.
    pub async fn throttle(&mut self) -> Result<()> {
        // A deep queue keeps the workers busy, but its chunks wait in host memory.
        let context = self.context();
        let depth = if context.memory.is_short() { 1 } else { 4 };
        self.throttle_to(depth * context.queue.tasks() - 1).await
    }

    /// The same, until at most `max_in_flight` uploads are left.
    pub async fn throttle_to(&mut self, max_in_flight: usize) -> Result<()> {
        match self.upload.settle(max_in_flight).await {
            Err(Error::DeviceMemory(_)) if self.state == State::Refused => Ok(()),
            Err(Error::DeviceMemory(_)) => self.note_refusal(),
            settled => settled.and_then(|()| self.drop_unwanted_copies()),
        }
    }

    /// Rows with no host copy can leave the device only by being sorted, so it must have room for that.
    fn drop_unwanted_copies(&mut self) -> Result<()> {
        let (context, budget) = (&self.upload.context, &self.upload.budget);
        let are_wanted = context.host.needs_rows_back() && !context.memory.is_short();
        if self.state == State::KeepingCopies && !are_wanted {
            budget.shrink_to(usize::MAX)?;
            self.state = State::DroppingCopies;
        }
        if self.state == State::DroppingCopies && budget.memory.has_room_to_work() {
            self.upload.drop_host_copies();
        }
        Ok(())
    }

    /// Whether taking the run off the host would free much there.
    pub fn holds_host_memory(&self) -> bool {
        let mut chunks = self.upload.chunks().iter();
        chunks.any(|chunk| chunk.host_copy().is_some()) || self.shared.bytes >= MAX_UNRESERVED_BYTES
    }

    /// The run's rows, unless some are only on the device.
    pub fn host_copy(&self) -> Option<Vec<Arc<HostRows>>> {
        let chunks = self.upload.chunks().iter();
        chunks.map(|chunk| chunk.host_copy().cloned()).collect()
    }

    /// All runs that were planned for one capacity halve it once between them.
    fn note_refusal(&mut self) -> Result<()> {
        self.state = State::Refused;
        self.upload.budget.shrink_to(self.planned_capacity / 2)
    }

    /// Halves of the run, which give back what device memory they can, and may go to other GPUs.
    pub fn split_after_refusal(mut self) -> Result<Vec<Self>> {
        self.note_refusal()?;
        let (context, refused) = (Arc::clone(self.context()), self.upload.budget.clone());
        let halves = self.upload.into_halves().into_iter().map(|chunks| {
            let budget = match chunks.iter().all(|chunk| chunk.host_copy().is_some()) {
                true => context.next_device(Some(&refused))?,
                false => refused.clone(),
            };
            let mut half = Self::on(&context, budget);
            half.planned_capacity = self.planned_capacity;
            half.shared = self.shared.clone();
            chunks
                .into_iter()
                .for_each(|chunk| half.upload.add(chunk, false));
            Ok(half)
        });
        halves.collect()
    }

    /// Sorts the run for a consumer that may stall. If the budget has no room to park the result,
    /// it is taken off the device first.
    pub async fn sort_and_park(&mut self, columns: Columns, reader: Reader) -> Result<BatchStream> {
        let (download, bytes) = self.sort(columns, reader).await?;
        let is_parked = self.lease.try_park(bytes);
        let batches = self.start(download, reader);
        Ok(match is_parked {
            true => batches,
            false => StoredRun::collect(self.context(), batches, columns)
                .await?
                .read(),
        })
    }

    /// Sorts the run for a consumer that reads it all at once.
    pub async fn sort_for_storing(&mut self) -> Result<BatchStream> {
        let (download, _) = self.sort(Columns::Pushed, Reader::Merge).await?;
        Ok(self.start(download, Reader::Merge))
    }

    /// Returns the download and the device memory that it holds. The lease is working memory then.
    async fn sort(&mut self, columns: Columns, reader: Reader) -> Result<(Download, usize)> {
        let (estimate, rows) = (self.estimate(0, 0), self.rows());
        let stored_bytes = self.sizes().stored_batch_bytes();
        let (batch_rows, batch_bytes) = match reader {
            Reader::Caller => (self.context().spec.batch_size, usize::MAX),
            Reader::Merge => (
                (stored_bytes * rows).div_ceil(StepSizes::weight(rows, estimate.table)),
                2 * stored_bytes,
            ),
        };
        let request = Request {
            columns,
            batch_rows,
            batch_bytes,
            scratch_bytes: estimate.gathering,
        };
        self.lease.work(estimate.while_sorting()).await;
        self.context()
            .metrics
            .note_estimate(estimate.while_sorting());
        let download = pipeline::sort(&mut self.upload, request).await?;
        self.lease.shrink_work(estimate.while_downloading());
        Ok((download, estimate.while_downloading()))
    }

    /// Hands all that the run holds to the download, and leaves it empty.
    fn start(&mut self, download: Download, reader: Reader) -> BatchStream {
        let Self { lease, shared, .. } = self.take();
        let claims = Claims {
            _device: lease,
            _host: shared,
        };
        let context = self.context();
        let is_short_lived =
            reader == Reader::Caller || context.spec.limit.is_some() || context.memory.is_short();
        (download.start(context, &self.upload.budget, claims, is_short_lived)).boxed()
    }
}
