//! The sink of a run: downloads its batches on the workers, a bounded way ahead of the consumer.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use arrow::array::RecordBatch;
use futures::FutureExt;

use super::context::SortContext;
use super::gpu::{DeviceBudget, Lease, TaskHandle};
use super::host_memory::SharedBuffers;
use crate::Result;
use crate::columns::{Gather, download};
use crate::device::{Slabs, Stream};

/// A download that has not started.
pub(super) struct Download(Gather);

/// What covers a run's memory until its download ends.
pub(super) struct Claims {
    pub _device: Lease,
    pub _host: SharedBuffers,
}

impl Download {
    pub fn new(gather: Gather) -> Self {
        Self(gather)
    }

    /// `is_short_lived` says whether the batches may be dropped soon, so that their memory is worth
    /// keeping for others.
    pub fn start(
        self,
        context: &Arc<SortContext>,
        budget: &DeviceBudget,
        claims: Claims,
        is_short_lived: bool,
    ) -> impl futures::Stream<Item = Result<RecordBatch>> + use<> {
        let mut stream = DownloadStream {
            slabs: Slabs::new(self.0.batch_bytes().collect(), is_short_lived),
            source: Some(Arc::new((self.0, claims))),
            context: Arc::clone(context),
            budget: budget.clone(),
            next_batch: 0,
            in_flight: VecDeque::new(),
            ready: Vec::new().into_iter(),
            started: Instant::now(),
        };
        stream.refill();
        stream
    }
}

struct DownloadStream {
    /// Let go once the last batch is asked for, so that the device is free as soon as that is done.
    source: Option<Arc<(Gather, Claims)>>,
    context: Arc<SortContext>,
    budget: DeviceBudget,
    slabs: Slabs,
    next_batch: usize,
    in_flight: VecDeque<TaskHandle<Vec<RecordBatch>>>,
    ready: std::vec::IntoIter<RecordBatch>,
    started: Instant,
}

impl DownloadStream {
    fn refill(&mut self) {
        while let Some(source) = self.source.take() {
            let (gather, index) = (&source.0, self.next_batch);
            if index == gather.batch_bytes().len() {
                return;
            }
            let is_full = self.in_flight.len() >= gather.lanes().min(self.context.queue.tasks());
            self.source = Some(Arc::clone(&source));
            if is_full {
                return;
            }
            let slab = self.slabs.next();
            let fetch = move |context: &SortContext, budget: &DeviceBudget, stream: &Stream| {
                let slab = slab?;
                let batches = source
                    .0
                    .batch(stream, &budget.gpu.ring, index)
                    .and_then(|batch| {
                        (context.metrics)
                            .update(|totals| totals.download_bytes += batch.range.len());
                        download(batch, slab)
                    });
                // After a failure a kernel may still be reading the run, which is about to drop.
                batches.inspect_err(|_| drop(stream.drain()))
            };
            (self.in_flight).push_back(self.context.on_worker(&self.budget, fetch));
            self.next_batch += 1;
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
            let Some(task) = self.in_flight.front_mut() else {
                return Poll::Ready(None);
            };
            let fetched = ready!(task.poll_unpin(context));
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
