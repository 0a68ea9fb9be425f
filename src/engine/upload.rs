//! The source of a run: its chunks, on their way from the host to one GPU.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::context::SortContext;
use super::gpu::{DeviceBudget, TaskHandle, first_result};
use super::host_rows::HostRows;
use super::layout::RowsSize;
use super::window::default_rows;
use super::window_spec::Window;
use crate::Result;
use crate::columns::{Arena, DeviceChunk, DeviceTable};
use crate::device::Stream;

/// Which input a chunk came from. Ties come out by input, then in the order of arrival.
pub(super) type InputIndex = usize;

/// Where the rows of a chunk are.
///
/// ```text
/// Waiting --start--> Uploading --done--> Both --drop the host copy--> OnDevice
///    ^-----------refused---'               |
///    '----------the run is split-----------'
/// ```
#[derive(Clone)]
enum ChunkState {
    Waiting(Arc<HostRows>),
    Uploading(Arc<HostRows>),
    Both(Arc<HostRows>, Arc<DeviceChunk>),
    /// The rows can leave the device only by being sorted there.
    OnDevice(Arc<DeviceChunk>),
}

pub(super) struct Chunk {
    input: InputIndex,
    rows: usize,
    device_bytes: usize,
    state: ChunkState,
}

impl Chunk {
    pub fn new(input: InputIndex, rows: HostRows) -> Self {
        Self {
            input,
            rows: rows.rows(),
            device_bytes: rows.size.device,
            state: ChunkState::Waiting(Arc::new(rows)),
        }
    }

    pub fn host_copy(&self) -> Option<&Arc<HostRows>> {
        match &self.state {
            ChunkState::Waiting(rows) | ChunkState::Uploading(rows) | ChunkState::Both(rows, _) => {
                Some(rows)
            }
            ChunkState::OnDevice(_) => None,
        }
    }

    fn device_copy(&self) -> Option<&Arc<DeviceChunk>> {
        match &self.state {
            ChunkState::Both(_, chunk) | ChunkState::OnDevice(chunk) => Some(chunk),
            ChunkState::Waiting(_) | ChunkState::Uploading(_) => None,
        }
    }
}

pub(super) struct Upload {
    pub context: Arc<SortContext>,
    pub budget: DeviceBudget,
    arena: Arc<Arena>,
    chunks: Vec<Chunk>,
    /// Oldest first, each with the index of its chunk.
    in_flight: VecDeque<(TaskHandle<DeviceChunk>, usize)>,
    /// The indices of the chunks that are in both places.
    duplicated: Vec<usize>,
    rows: usize,
    device_bytes: usize,
    started: Option<Instant>,
}

impl Upload {
    pub fn new(context: &Arc<SortContext>, budget: DeviceBudget) -> Self {
        Self {
            context: Arc::clone(context),
            budget,
            arena: Arc::default(),
            chunks: Vec::new(),
            in_flight: VecDeque::new(),
            duplicated: Vec::new(),
            rows: 0,
            device_bytes: 0,
            started: None,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn device_bytes(&self) -> usize {
        self.device_bytes
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// Adds a chunk, which goes up at once or waits for [`Self::finish`].
    pub fn add(&mut self, chunk: Chunk, starts_now: bool) {
        self.started.get_or_insert_with(Instant::now);
        self.rows += chunk.rows;
        self.device_bytes += chunk.device_bytes;
        self.chunks.push(chunk);
        if starts_now {
            self.start(self.chunks.len() - 1);
        }
    }

    fn start(&mut self, index: usize) {
        let ChunkState::Waiting(rows) = self.chunks[index].state.clone() else {
            return;
        };
        self.chunks[index].state = ChunkState::Uploading(Arc::clone(&rows));
        let arena = Arc::clone(&self.arena);
        let task = self.on_worker(move |context, budget, _| upload(context, budget, &arena, &rows));
        self.in_flight.push_back((task, index));
    }

    /// Takes the results of finished uploads, and waits while more than `max_in_flight` are left.
    pub async fn settle(&mut self, max_in_flight: usize) -> Result<()> {
        while let Some(uploaded) = first_result(&mut self.in_flight, max_in_flight).await
            && let Some((_, index)) = self.in_flight.pop_front()
            && let ChunkState::Uploading(rows) = self.chunks[index].state.clone()
        {
            let state = &mut self.chunks[index].state;
            // Where the chunk stays if its upload has failed.
            *state = ChunkState::Waiting(Arc::clone(&rows));
            *state = ChunkState::Both(rows, Arc::new(uploaded?));
            self.duplicated.push(index);
        }
        Ok(())
    }

    /// Frees the host's copy of each chunk that is on the device.
    pub fn drop_host_copies(&mut self) {
        for index in self.duplicated.drain(..) {
            let chunk = &mut self.chunks[index];
            if let Some(uploaded) = chunk.device_copy() {
                chunk.state = ChunkState::OnDevice(Arc::clone(uploaded));
            }
        }
    }

    /// Waits until every chunk is on the device. After an error they are all still here.
    pub async fn finish(&mut self) -> Result<UploadedChunks> {
        self.settle(0).await?;
        for index in 0..self.chunks.len() {
            self.settle(self.context.queue.tasks() - 1).await?;
            self.start(index);
        }
        self.settle(0).await?;
        let mut chunks = Vec::from_iter(&self.chunks);
        chunks.sort_by_key(|chunk| chunk.input);
        Ok(UploadedChunks {
            chunks: chunks
                .into_iter()
                .filter_map(Chunk::device_copy)
                .cloned()
                .collect(),
            arena: Arc::clone(&self.arena),
            rows: self.rows,
            started: self.started.unwrap_or_else(Instant::now),
        })
    }

    /// The earlier and the later half of the rows, or just the one row. They give back the device
    /// memory of each chunk that is on the host too.
    pub fn into_halves(mut self) -> Vec<Vec<Chunk>> {
        self.chunks.sort_by_key(|chunk| chunk.input);
        for chunk in &mut self.chunks {
            if let Some(rows) = chunk.host_copy() {
                chunk.state = ChunkState::Waiting(Arc::clone(rows));
            }
        }
        if let [only] = &self.chunks[..]
            && let Some(rows) = only.host_copy().filter(|_| only.rows > 1)
        {
            let mut later = HostRows::clone(rows);
            let halves = [later.split_front(only.rows / 2), later];
            self.chunks = halves.map(|half| Chunk::new(only.input, half)).into();
        }
        let later = self.chunks.split_off(self.chunks.len().div_ceil(2));
        let halves = [self.chunks, later].into_iter();
        halves.filter(|half| !half.is_empty()).collect()
    }

    /// As [`SortContext::on_worker`], on this run's GPU.
    pub fn on_worker<T: Send + 'static>(
        &self,
        work: impl FnOnce(&SortContext, &DeviceBudget, &Stream) -> Result<T> + Send + 'static,
    ) -> TaskHandle<T> {
        self.context.on_worker(&self.budget, work)
    }
}

/// All chunks of a run, on the device and in the order that ties keep.
pub(super) struct UploadedChunks {
    chunks: Vec<Arc<DeviceChunk>>,
    arena: Arc<Arena>,
    rows: usize,
    /// When the first arrived.
    pub started: Instant,
}

impl UploadedChunks {
    /// The defaults of the window's functions follow the rows.
    pub fn into_table(
        mut self,
        context: &SortContext,
        budget: &DeviceBudget,
        stream: &Stream,
        window: Option<&Window>,
    ) -> Result<DeviceTable> {
        let defaults = window.map(|window| default_rows(&context.spec.schema, window));
        if let Some(batches) = defaults.transpose()? {
            let rows = HostRows::unreserved(batches, RowsSize::default());
            self.chunks
                .push(upload(context, budget, &self.arena, &rows)?.into());
        }
        let (uploads, trees) = (&budget.gpu.uploads, &context.layout.trees);
        DeviceTable::new(stream, uploads, trees, self.chunks, self.rows)
    }
}

fn upload(
    context: &SortContext,
    budget: &DeviceBudget,
    arena: &Arena,
    rows: &HostRows,
) -> Result<DeviceChunk> {
    let parts = context.layout.parts(&rows.batches, &rows.size)?;
    let stream = budget.gpu.uploads.metered(&context.metrics.meter);
    let chunk = DeviceChunk::upload(&stream, &budget.gpu.ring, arena, rows.rows(), parts)?;
    (context.metrics).update(|totals| totals.upload_bytes += chunk.sent_bytes);
    Ok(chunk)
}
