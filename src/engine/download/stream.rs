//! Downloads a sorted run on the workers, a bounded way ahead of the consumer.

use std::collections::VecDeque;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use arrow::array::RecordBatch;
use futures::FutureExt;

use super::cuts::Cuts;
use super::output::SortedRun;
use super::piece::Piece;
use super::plan::BatchPlan;
use crate::Result;
use crate::device::{DeviceBuffer, Stream};
use crate::device::{Slab, Slabs};
use crate::engine::context::SortContext;
use crate::engine::gpu::{Job, Lease, MOST_JOBS_A_WORKER, Site, worker_count};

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
        let cuts = Cuts::new(&run, scratch_bytes);
        let (most_rows, most_bytes) = (
            most_rows.min(cuts.batch_rows),
            most_bytes.min(cuts.batch_bytes),
        );
        let plan = BatchPlan::new(stream, &run, most_rows, most_bytes)?;
        let (pieces, lane_bytes) = cuts.pieces(&plan.sizes);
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
