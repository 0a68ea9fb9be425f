//! What every step of one sort shares.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::gpu::{DeviceBudget, Gpu, QueueShare, TaskHandle};
use super::host::Host;
use super::host_memory::HostMemory;
use super::layout::DeviceLayout;
use super::metrics::SortMetrics;
use super::spec::SortSpec;
use super::text_chooser::TextChooser;
use crate::Result;
use crate::device::Stream;
use crate::keys::FloatOrder;

pub(super) struct SortContext {
    pub gpu: Gpu,
    pub spec: SortSpec,
    pub floats: FloatOrder,
    pub layout: DeviceLayout,
    pub host: Arc<dyn Host>,
    pub memory: HostMemory,
    pub metrics: Arc<SortMetrics>,
    pub queue: QueueShare,
    pub text_chooser: TextChooser,
    /// The nodes whose text has stayed on the host for any input batch. Sorting scatters the rows that
    /// share a text, so for sorted runs this choice stands.
    text_on_host: Mutex<BTreeSet<usize>>,
}

impl SortContext {
    pub fn new(gpu: &Gpu, spec: SortSpec, floats: FloatOrder, host: Arc<dyn Host>) -> Result<Self> {
        spec.check()?;
        Ok(Self {
            gpu: gpu.clone(),
            layout: DeviceLayout::new(&spec, floats)?,
            metrics: Arc::new(SortMetrics::new(spec.device_memory_limit)),
            spec,
            floats,
            memory: HostMemory::new(&host),
            host,
            queue: QueueShare::new(),
            text_chooser: TextChooser::default(),
            text_on_host: Mutex::default(),
        })
    }

    pub fn text_on_host(&self) -> Vec<usize> {
        self.text_on_host.lock().iter().copied().collect()
    }

    pub fn note_text_on_host(&self, nodes: &[usize]) {
        self.text_on_host.lock().extend(nodes);
    }

    /// The GPU for the next run, which is another than the one that `refused` it, if there is one.
    pub fn next_device(&self, refused: Option<&DeviceBudget>) -> Result<DeviceBudget> {
        self.gpu.next_device(self.spec.device_memory_limit, refused)
    }

    /// Runs `work` on a worker, with that worker's stream on the GPU.
    pub fn on_worker<T: Send + 'static>(
        self: &Arc<Self>,
        budget: &DeviceBudget,
        work: impl FnOnce(&Self, &DeviceBudget, &Stream) -> Result<T> + Send + 'static,
    ) -> TaskHandle<T> {
        let (context, budget) = (Arc::clone(self), budget.clone());
        TaskHandle::on_worker(move |worker| {
            let stream = (budget.gpu.worker_stream(worker)).metered(&context.metrics.meter);
            work(&context, &budget, &stream).inspect_err(|_| budget.gpu.check_health(&stream))
        })
    }
}
