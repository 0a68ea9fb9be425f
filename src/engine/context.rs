//! What every step of one sort shares.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use parking_lot::Mutex;

use super::gpu::{Job, Share, Site};
use super::host::{Backup, HostRows, Reservation};
use super::layout::Layout;
use super::{Gpu, Host, SortMetrics, SortSpec};
use crate::Result;
use crate::device::Stream;
use crate::keys::FloatOrder;

pub(super) struct SortContext {
    pub gpu: Gpu,
    pub spec: SortSpec,
    pub floats: FloatOrder,
    pub layout: Layout,
    pub host: Arc<dyn Host>,
    pub metrics: Arc<SortMetrics>,
    pub share: Share,
    was_refused: AtomicBool,
    backups: Mutex<Vec<Weak<Backup>>>,
}

impl SortContext {
    pub fn new(gpu: &Gpu, spec: SortSpec, floats: FloatOrder, host: Arc<dyn Host>) -> Result<Self> {
        spec.check()?;
        Ok(Self {
            gpu: gpu.clone(),
            layout: Layout::new(&spec, floats)?,
            metrics: Arc::new(SortMetrics::new(spec.device_memory_limit)),
            spec,
            floats,
            host,
            share: Share::new(),
            was_refused: AtomicBool::new(false),
            backups: Mutex::default(),
        })
    }

    /// The card for the next run.
    pub fn site(&self, refused: Option<&Site>) -> Result<Site> {
        self.gpu.site(self.spec.device_memory_limit, refused)
    }

    /// Whether the host has refused memory. From then on rows go to the device or the disk.
    pub fn is_short_of_memory(&self) -> bool {
        self.was_refused.load(Relaxed)
    }

    /// Has the effect of a refusal.
    pub fn note_shortage(&self) {
        if !self.was_refused.swap(true, Relaxed) {
            self.drop_backups();
        }
    }

    /// Holds batches of `bytes` bytes, under a reservation if the host grants one.
    pub fn hold(&self, batches: Vec<RecordBatch>, bytes: usize) -> HostRows {
        // A quarter more stands for the input that we have freed and the allocator still has.
        let reserve = || Reservation::try_new(&self.host, bytes + bytes / 4).map(Arc::new);
        let reservations = Vec::from_iter(reserve().or_else(|| {
            // A run that is coming down is on the host twice, which is no reason to spill.
            (!self.is_short_of_memory()).then(|| self.drop_backups())?;
            reserve()
        }));
        self.was_refused.fetch_or(reservations.is_empty(), Relaxed);
        HostRows {
            batches,
            bytes,
            reservations,
        }
    }

    /// Keeps `rows` until the result drops, or the host first runs out of room.
    pub fn back_up(&self, rows: Option<Vec<Arc<HostRows>>>) -> Arc<Backup> {
        let (backup, mut backups) = (Arc::new(Mutex::new(rows)), self.backups.lock());
        backups.retain(|earlier| earlier.strong_count() > 0);
        backups.push(Arc::downgrade(&backup));
        backup
    }

    fn drop_backups(&self) {
        for backup in self.backups.lock().iter().filter_map(Weak::upgrade) {
            *backup.lock() = None;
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
