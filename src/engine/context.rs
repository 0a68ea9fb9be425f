//! What every step of one sort shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::RecordBatch;

use super::gpu::{Job, Share, Site};
use super::host::{HostRows, Reservation};
use super::layout::Layout;
use super::{Gpu, Host, SortMetrics, SortSpec};
use crate::Result;
use crate::device::Stream;

pub(super) struct SortContext {
    pub gpu: Gpu,
    pub spec: SortSpec,
    pub layout: Layout,
    pub host: Arc<dyn Host>,
    pub metrics: Arc<SortMetrics>,
    pub share: Share,
    was_refused: AtomicBool,
}

impl SortContext {
    pub fn new(gpu: &Gpu, spec: SortSpec, host: Arc<dyn Host>) -> Result<Self> {
        spec.check()?;
        Ok(Self {
            gpu: gpu.clone(),
            layout: Layout::new(&spec)?,
            metrics: Arc::new(SortMetrics::new(spec.device_memory_limit)),
            spec,
            host,
            share: Share::new(),
            was_refused: AtomicBool::new(false),
        })
    }

    /// The card for the next run.
    pub fn site(&self) -> Result<Site> {
        self.gpu.site(self.spec.device_memory_limit)
    }

    /// Whether the host has refused memory. From then on rows go to the device or the disk.
    pub fn is_short_of_memory(&self) -> bool {
        self.was_refused.load(Relaxed)
    }

    /// Holds batches of `bytes` bytes, under a reservation if the host grants one.
    pub fn hold(&self, batches: Vec<RecordBatch>, bytes: usize) -> HostRows {
        // A quarter more stands for the input that we have freed and the allocator still has.
        let reservations =
            Vec::from_iter(Reservation::try_new(&self.host, bytes + bytes / 4).map(Arc::new));
        self.was_refused.fetch_or(reservations.is_empty(), Relaxed);
        HostRows {
            batches,
            bytes,
            reservations,
        }
    }

    /// Runs `work` on a worker, with that worker's stream on the card.
    pub fn on_worker<T: Send + 'static>(
        self: &Arc<Self>,
        site: &Site,
        work: impl FnOnce(&Self, &Site, &Stream) -> Result<T> + Send + 'static,
    ) -> Job<T> {
        let (context, site) = (Arc::clone(self), site.clone());
        Job::on_worker(move |worker| {
            let stream = site
                .card
                .worker_stream(worker)
                .metered(&context.metrics.meter);
            work(&context, &site, &stream).inspect_err(|_| site.card.check_health(&stream))
        })
    }
}
