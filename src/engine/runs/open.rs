//! A run that is taking rows, and its sort.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;

use super::{Batches, Sizes, StoredRun};
use crate::device::Device;
use crate::engine::BatchStream;
use crate::engine::context::SortContext;
use crate::engine::download::{Download, Shape, SortedRun};
use crate::engine::gpu::{Job, Lease, Site, first_result};
use crate::engine::host::HostRows;
use crate::engine::order::{default_rows, scratch_per_row};
use crate::engine::upload::{Arena, DeviceChunk, Table};
use crate::{Error, Result};

/// Which input a chunk came from. Ties come out by position, then in the order of arrival.
pub(crate) type Position = usize;

struct Chunk {
    position: Position,
    rows: usize,
    device_bytes: usize,
    /// At least one of the two copies is there.
    host: Option<Arc<HostRows>>,
    device: Option<Arc<DeviceChunk>>,
}

impl Chunk {
    fn new(context: &SortContext, position: Position, host: HostRows) -> Self {
        Self {
            position,
            rows: host.rows(),
            device_bytes: context.layout.device_bytes(host.bytes),
            host: Some(Arc::new(host)),
            device: None,
        }
    }
}

/// Chunks go up as they arrive while the budget lets them park, and otherwise just before the sort.
pub(crate) struct OpenRun {
    context: Arc<SortContext>,
    site: Site,
    lease: Lease,
    arena: Arc<Arena>,
    chunks: Vec<Chunk>,
    /// Uploads in flight, oldest first, each with the index of its chunk.
    uploads: VecDeque<(Job<DeviceChunk>, usize)>,
    /// Chunks before this one have been offered to [`Self::release_host_copies`].
    /// `None` until the first offer.
    released: Option<usize>,
    /// The budget's capacity when the run began.
    planned_capacity: usize,
    rows: usize,
    device_bytes: usize,
    unparked_bytes: usize,
    /// Host bytes that no reservation covers and no upload will free.
    stranded_bytes: usize,
    was_refused: bool,
    started: Option<Instant>,
}

impl OpenRun {
    pub fn new(context: &Arc<SortContext>) -> Result<Self> {
        let site = context.site(None)?;
        Ok(Self::at(context, site))
    }

    fn at(context: &Arc<SortContext>, site: Site) -> Self {
        Self {
            context: Arc::clone(context),
            lease: Lease::new(&site.budget),
            planned_capacity: site.budget.capacity(),
            site,
            arena: Arc::default(),
            chunks: Vec::new(),
            uploads: VecDeque::new(),
            released: None,
            rows: 0,
            device_bytes: 0,
            unparked_bytes: 0,
            stranded_bytes: 0,
            was_refused: false,
            started: None,
        }
    }

    /// Moves the rows out, and leaves an empty run on the same card.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::at(&self.context, self.site.clone()))
    }

    pub fn context(&self) -> &Arc<SortContext> {
        &self.context
    }

    pub fn device(&self) -> Device {
        self.site.card.device
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn device_bytes(&self) -> usize {
        self.device_bytes
    }

    pub fn sizes(&self) -> Sizes {
        Sizes {
            capacity: self.site.budget.capacity(),
        }
    }

    /// Whether the run can take `rows` more rows of `bytes` bytes. An empty run takes anything.
    pub fn has_room(&self, rows: usize, bytes: usize) -> bool {
        /// What a sort may hold outside the host's budget, so that runs are not tiny when that is.
        const MOST_STRANDED_BYTES: usize = 8 << 20;
        let (sizes, rows, more) = (
            self.sizes(),
            self.rows + rows,
            self.context.layout.device_bytes(bytes),
        );
        let working = self.unparked_bytes
            + more
            + rows * scratch_per_row(&self.context.spec)
            + sizes.gather_bytes(self.device_bytes + more);
        self.chunks.is_empty()
            || (rows <= Sizes::MOST_RUN_ROWS
                && working <= sizes.run_bytes()
                && self.stranded_bytes < MOST_STRANDED_BYTES)
    }

    pub fn add(&mut self, position: Position, host: HostRows) {
        self.started.get_or_insert_with(Instant::now);
        let device_bytes = self.context.layout.device_bytes(host.bytes);
        let is_parked = !self.was_refused && self.lease.try_park_more(device_bytes);
        if host.reservations.is_empty() && (!is_parked || self.context.layout.has_host_columns()) {
            self.stranded_bytes += host.bytes;
        }
        self.append(Chunk::new(&self.context, position, host));
        if is_parked {
            self.upload(self.chunks.len() - 1);
        } else {
            self.unparked_bytes += device_bytes;
        }
    }

    fn append(&mut self, chunk: Chunk) {
        self.rows += chunk.rows;
        self.device_bytes += chunk.device_bytes;
        self.chunks.push(chunk);
    }

    fn upload(&mut self, index: usize) {
        let (arena, host) = (Arc::clone(&self.arena), self.chunks[index].host.clone());
        let Some(host) = host else { return };
        let job = self.context.on_worker(&self.site, move |context, site, _| {
            DeviceChunk::upload(context, &site.card, &arena, &host)
        });
        self.uploads.push_back((job, index));
    }

    /// Waits until another upload may start. A chunk that the card refuses stays on the host.
    pub async fn throttle(&mut self) -> Result<()> {
        // A deep queue keeps the workers busy, but its chunks wait in host memory.
        let depth = if self.context.is_short_of_memory() {
            1
        } else {
            4
        };
        self.throttle_to(depth * self.context.share.jobs() - 1)
            .await
    }

    /// The same, until at most `most` uploads are in flight.
    pub async fn throttle_to(&mut self, most: usize) -> Result<()> {
        match self.settle_uploads(most).await {
            Err(Error::DeviceMemory(_)) if self.was_refused => Ok(()),
            Err(Error::DeviceMemory(_)) => self.note_refusal(),
            settled => settled.and_then(|()| self.release_host_copies()),
        }
    }

    /// Takes the results of finished uploads, and waits while more than `most` are in flight.
    async fn settle_uploads(&mut self, most: usize) -> Result<()> {
        while let Some(uploaded) = first_result(&mut self.uploads, most).await
            && let Some((_, index)) = self.uploads.pop_front()
        {
            let chunk = &mut self.chunks[index];
            chunk.device =
                Some(Arc::new(uploaded.inspect_err(|_| {
                    self.unparked_bytes += chunk.device_bytes
                })?));
        }
        Ok(())
    }

    /// If the host is short of memory or has no use for them, rows that are on the device live only
    /// there. They can leave it only by being sorted, so the card must have room for that.
    fn release_host_copies(&mut self) -> Result<()> {
        let is_wanted = self.context.host.needs_rows_back() && !self.context.is_short_of_memory();
        if is_wanted || self.context.layout.has_host_columns() {
            return Ok(());
        }
        if self.released.is_none() {
            self.site.shrink_budget(usize::MAX)?;
        }
        let released = self.released.get_or_insert(0);
        if self.was_refused || !self.site.budget.has_room_to_work() {
            return Ok(());
        }
        let settled = self
            .uploads
            .front()
            .map_or(self.chunks.len(), |(_, index)| *index);
        for chunk in self.chunks[*released..settled]
            .iter_mut()
            .filter(|chunk| chunk.device.is_some())
        {
            chunk.host = None;
        }
        *released = settled;
        Ok(())
    }

    pub fn has_host_copies(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.host.is_some())
    }

    /// The run's rows, unless some are only on the device.
    pub fn host_copy(&self) -> Option<Vec<Arc<HostRows>>> {
        self.chunks.iter().map(|chunk| chunk.host.clone()).collect()
    }

    /// All runs that were planned for one capacity halve it once between them.
    fn note_refusal(&mut self) -> Result<()> {
        self.was_refused = true;
        self.site.shrink_budget(self.planned_capacity / 2)
    }

    /// Halves of the run, which give back what device memory they can, and may go to other cards.
    pub fn split_after_refusal(mut self) -> Result<Vec<Self>> {
        self.note_refusal()?;
        let mut chunks = std::mem::take(&mut self.chunks);
        chunks.sort_by_key(|chunk| chunk.position);
        if let [
            Chunk {
                position,
                host: Some(host),
                ..
            },
        ] = &chunks[..]
        {
            let halves = host
                .halves()
                .map(|half| Chunk::new(&self.context, *position, half));
            chunks = halves.collect();
        }
        let later = chunks.split_off(chunks.len().div_ceil(2));
        let halves = [chunks, later]
            .into_iter()
            .filter(|half| !half.is_empty())
            .map(|half| {
                let mut run = match half.iter().all(|chunk| chunk.host.is_some()) {
                    true => Self::at(&self.context, self.context.site(Some(&self.site))?),
                    false => Self::at(&self.context, self.site.clone()),
                };
                run.planned_capacity = self.planned_capacity;
                for chunk in half {
                    run.append(Chunk {
                        device: chunk.device.filter(|_| chunk.host.is_none()),
                        ..chunk
                    });
                }
                Ok(run)
            });
        halves.collect()
    }

    /// Sorts the run for a consumer that may stall. If the budget has no room to park the result,
    /// it is taken off the device first.
    pub async fn sort_and_park(&mut self, shape: Shape, batches: Batches) -> Result<BatchStream> {
        let (download, bytes) = self.sort(shape, batches).await?;
        let is_parked = self.lease.try_park(bytes);
        let batches = self.start(download, batches);
        Ok(if is_parked {
            batches
        } else {
            StoredRun::collect(&self.context, batches).await?.read()
        })
    }

    /// Sorts the run for a consumer that reads it all at once.
    pub async fn sort_for_storing(&mut self) -> Result<BatchStream> {
        let (download, _) = self.sort(Shape::Rows, Batches::Stored).await?;
        Ok(self.start(download, Batches::Stored))
    }

    fn start(&mut self, download: Download, batches: Batches) -> BatchStream {
        let context = &self.context;
        let is_short_lived = batches == Batches::Output
            || context.spec.limit.is_some()
            || context.is_short_of_memory();
        self.chunks.clear();
        self.arena = Arc::default();
        let lease = std::mem::replace(&mut self.lease, Lease::new(&self.site.budget));
        download
            .start(context, &self.site, lease, is_short_lived)
            .boxed()
    }

    /// Returns the download and the device memory that it holds. The lease is working memory then.
    async fn sort(&mut self, shape: Shape, batches: Batches) -> Result<(Download, usize)> {
        let context = Arc::clone(&self.context);
        let stored_bytes = self.sizes().stored_batch_bytes();
        let (batch_rows, batch_bytes) = match batches {
            Batches::Output => (context.spec.batch_size, usize::MAX),
            Batches::Stored => (
                (stored_bytes * self.rows).div_ceil(Sizes::weight(self.rows, self.device_bytes)),
                2 * stored_bytes,
            ),
        };
        let (rows, gather_bytes) = (self.rows, self.sizes().gather_bytes(self.device_bytes));
        let resident_bytes = self.device_bytes + gather_bytes;
        self.lease
            .work(resident_bytes + rows * scratch_per_row(&context.spec))
            .await;
        let started = self.started.unwrap_or_else(Instant::now);
        let mut chunks = self.upload_the_rest().await?;

        let arena = Arc::clone(&self.arena);
        let sorting = context.on_worker(&self.site, move |context, site, stream| {
            let batches = if shape == Shape::Final {
                default_rows(&context.spec)?
            } else {
                Vec::new()
            };
            if !batches.is_empty() {
                let defaults = Arc::new(HostRows::unreserved(batches, 0));
                chunks.push(Arc::new(DeviceChunk::upload(
                    context, &site.card, &arena, &defaults,
                )?));
            }
            let table = Table::new(stream, &site.card.uploads, chunks, rows)?;
            let uploaded = Instant::now();
            let run = SortedRun::new(context, stream, table, shape)?;
            let download = Download::prepare(stream, run, batch_rows, batch_bytes, gather_bytes)?;
            context.metrics.note_device(site.card.device);
            context.metrics.update(|totals| {
                totals.device_sorts += 1;
                totals.upload_time += uploaded - started;
                totals.sort_time += uploaded.elapsed();
            });
            Ok(download)
        });
        let download = sorting.await?;
        let bytes = resident_bytes + rows * 4 * (1 + context.spec.functions().len());
        self.lease.shrink_work(bytes);
        Ok((download, bytes))
    }

    /// Every chunk on the device, in the order that ties keep.
    async fn upload_the_rest(&mut self) -> Result<Vec<Arc<DeviceChunk>>> {
        self.settle_uploads(0).await?;
        for index in 0..self.chunks.len() {
            if self.chunks[index].device.is_none() {
                self.settle_uploads(self.context.share.jobs() - 1).await?;
                self.upload(index);
            }
        }
        self.settle_uploads(0).await?;
        self.chunks.sort_by_key(|chunk| chunk.position);
        Ok(self
            .chunks
            .iter()
            .filter_map(|chunk| chunk.device.clone())
            .collect())
    }
}
