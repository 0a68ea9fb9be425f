//! Downloads a sorted run on the workers, a bounded way ahead of the consumer.

use std::collections::VecDeque;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use arrow::array::RecordBatch;
use futures::FutureExt;

use super::output::SortedRun;
use super::piece::Piece;
use super::plan::BatchPlan;
use super::slab::{Slab, Slabs};
use crate::Result;
use crate::device::{DeviceBuffer, SLOT_BYTES, Stream};
use crate::engine::context::SortContext;
use crate::engine::gpu::{Job, Lease, MOST_JOBS_A_WORKER, Site, worker_count};

/// Wide rows come in shorter batches, so that every worker has a lane.
const MOST_BATCH_BYTES: usize = 4 << 20;
/// Batches of up to this many rows are not cut to fit a piece.
const USUAL_BATCH_ROWS: usize = 8192;
/// Below this, a piece's calls to the driver outweigh its copy.
const LEAST_PIECE_BYTES: usize = 256 << 10;

/// All that a download needs on the device. Nothing is allocated once the first row is out.
pub(crate) struct Download {
    run: SortedRun,
    plan: BatchPlan,
    /// The batches of each piece, and the bytes that they bring down.
    pieces: Vec<(Range<usize>, usize)>,
    /// A lane for each piece in flight.
    scratch: DeviceBuffer<u8>,
    lane_bytes: usize,
    lanes: usize,
}

impl Download {
    /// Plans batches of at most `most_rows` and about `most_bytes`, within `scratch_bytes` of device
    /// memory unless one row is larger. It waits for `stream`.
    pub fn prepare(
        stream: &Stream,
        run: SortedRun,
        most_rows: usize,
        most_bytes: usize,
        scratch_bytes: usize,
    ) -> Result<Self> {
        // A small output is still shared among all workers.
        let row_bytes = run.row_bytes();
        let most_data =
            (run.rows * row_bytes / worker_count()).clamp(LEAST_PIECE_BYTES, SLOT_BYTES);
        let piece_rows = 1 << (most_data / row_bytes).max(USUAL_BATCH_ROWS).ilog2();
        let most_bytes = most_bytes.min(scratch_bytes / 2).min(MOST_BATCH_BYTES);
        let plan = BatchPlan::new(stream, &run, most_rows.min(piece_rows), most_bytes)?;
        let most_footprint = (SLOT_BYTES + SLOT_BYTES / 4).min(scratch_bytes / 8);

        let (mut pieces, mut lane_bytes) = (Vec::<(Range<usize>, usize)>::new(), 0);
        let (mut data, mut footprint) = (0, 0);
        for (batch, size) in plan.sizes.iter().enumerate() {
            (data, footprint) = (data + size.data, footprint + size.footprint);
            match pieces.last_mut() {
                Some(piece) if data <= most_data && footprint <= most_footprint => {
                    *piece = (piece.0.start..batch + 1, data)
                }
                _ => {
                    pieces.push((batch..batch + 1, size.data));
                    (data, footprint) = (size.data, size.footprint);
                }
            }
            lane_bytes = footprint.next_multiple_of(256).max(lane_bytes);
        }
        let lanes = (scratch_bytes / lane_bytes.max(1))
            .clamp(1, MOST_JOBS_A_WORKER * worker_count())
            .min(pieces.len());
        let scratch = stream.uninit(lanes * lane_bytes)?;
        stream.synchronize()?;
        Ok(Self {
            run,
            plan,
            pieces,
            scratch,
            lane_bytes,
            lanes,
        })
    }

    /// Starts the download. The lease ends with it. `is_short_lived` says whether the batches may
    /// be dropped soon, so that their memory is worth keeping for others.
    pub fn start(
        self,
        context: &Arc<SortContext>,
        site: &Site,
        lease: Lease,
        is_short_lived: bool,
    ) -> impl futures::Stream<Item = Result<RecordBatch>> + use<> {
        let mut stream = DownloadStream {
            slabs: Slabs::new(
                self.pieces.iter().map(|(_, bytes)| *bytes).collect(),
                is_short_lived,
            ),
            source: Some(Arc::new((self, lease))),
            context: Arc::clone(context),
            site: site.clone(),
            next_piece: 0,
            in_flight: VecDeque::new(),
            ready: Vec::new().into_iter(),
            started: Instant::now(),
        };
        stream.refill();
        stream
    }

    fn fetch(
        &self,
        context: &SortContext,
        site: &Site,
        stream: &Stream,
        index: usize,
        slab: Slab,
    ) -> Result<Vec<RecordBatch>> {
        let piece = Piece::new(&self.run, &self.plan, self.pieces[index].0.clone());
        // After a failure a kernel may still be reading the run, which the caller is about to drop.
        let data = piece
            .fetch(
                stream,
                &site.card.ring,
                &self.scratch,
                index % self.lanes * self.lane_bytes,
                slab,
            )
            .inspect_err(|_| drop(stream.drain()))?;
        context
            .metrics
            .update(|totals| totals.download_bytes += piece.sent_bytes);
        piece.assemble(&data)
    }
}

struct DownloadStream {
    /// Let go once the last piece is asked for, so that the device is free as soon as that is done.
    source: Option<Arc<(Download, Lease)>>,
    context: Arc<SortContext>,
    site: Site,
    slabs: Slabs,
    next_piece: usize,
    in_flight: VecDeque<Job<Vec<RecordBatch>>>,
    ready: std::vec::IntoIter<RecordBatch>,
    started: Instant,
}

impl DownloadStream {
    fn refill(&mut self) {
        while let Some(source) = self.source.take() {
            let (download, index) = (&source.0, self.next_piece);
            if index == download.pieces.len() {
                return;
            }
            let is_full = self.in_flight.len() >= download.lanes.min(self.context.share.jobs());
            self.source = Some(Arc::clone(&source));
            if is_full {
                return;
            }
            let slab = self.slabs.next();
            let fetch = move |context: &SortContext, site: &Site, stream: &Stream| {
                source.0.fetch(context, site, stream, index, slab?)
            };
            self.in_flight
                .push_back(self.context.on_worker(&self.site, fetch));
            self.next_piece += 1;
        }
    }
}

impl futures::Stream for DownloadStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(batch) = self.ready.next() {
                return Poll::Ready(Some(Ok(batch)));
            }
            let Some(job) = self.in_flight.front_mut() else {
                return Poll::Ready(None);
            };
            let fetched = ready!(job.poll_unpin(context));
            self.in_flight.pop_front();
            let elapsed = std::mem::replace(&mut self.started, Instant::now()).elapsed();
            self.context
                .metrics
                .update(|totals| totals.download_time += elapsed);
            match fetched {
                Ok(batches) => self.ready = batches.into_iter(),
                Err(error) => {
                    (self.source, self.slabs) = (None, Slabs::default());
                    self.in_flight.clear();
                    return Poll::Ready(Some(Err(error)));
                }
            }
            self.refill();
        }
    }
}
