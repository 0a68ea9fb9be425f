//! What the operator reports in `EXPLAIN ANALYZE`.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, Metric, MetricBuilder, MetricCategory,
    MetricType, MetricValue, MetricsSet, SpillMetrics,
};
use futures::stream;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;

use super::input::BatchStream;
use crate::engine::{SortMetrics, Sorter};
use crate::plan::Plan;
use crate::policy::CpuReason;

#[derive(Debug)]
pub struct Metrics {
    set: ExecutionPlanMetricsSet,
    /// Input rows that the GPU sorted.
    pub gpu_rows: Count,
    /// Input rows that DataFusion's operators sorted.
    pub cpu_rows: Count,
    pub spills: SpillMetrics,
    recorded: Mutex<Recorded>,
}

#[derive(Debug, Default)]
struct Recorded {
    sorts: Vec<Arc<SortMetrics>>,
    replays: Vec<Arc<Metric>>,
    cpu_reasons: BTreeSet<CpuReason>,
    inner_plans: Vec<Plan>,
}

impl Metrics {
    pub fn new() -> Self {
        let set = ExecutionPlanMetricsSet::new();
        let rows = |name| summary(&set, MetricCategory::Rows).global_counter(name);
        Self {
            gpu_rows: rows("gpu_rows"),
            cpu_rows: rows("cpu_rows"),
            spills: SpillMetrics::new(&set, 0),
            recorded: Mutex::default(),
            set,
        }
    }

    /// Counts the output of a partition.
    pub fn observe(
        &self,
        partition: usize,
        mut batches: BatchStream,
    ) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        let baseline = BaselineMetrics::new(&self.set, partition);
        stream::poll_fn(move |cx| baseline.record_poll(batches.poll_next_unpin(cx)))
    }

    /// Includes the phases of a sort on the GPU.
    pub fn add_sorter(&self, sorter: &Sorter) {
        self.recorded.lock().sorts.push(sorter.metrics());
    }

    /// Includes the time and the spills of a replay that has been executed.
    pub fn add_replay(&self, replay: &Plan) -> Result<()> {
        use MetricValue::{ElapsedCompute, SpillCount, SpilledBytes, SpilledRows};
        let replays = &mut self.recorded.lock().replays;
        replay.apply(|operator| {
            for metric in operator.metrics().into_iter().flatten() {
                // The replays of all partitions share one set.
                if let ElapsedCompute(_) | SpillCount(_) | SpilledBytes(_) | SpilledRows(_) =
                    metric.value()
                    && !replays.iter().any(|known| Arc::ptr_eq(known, &metric))
                {
                    replays.push(metric);
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(())
    }

    /// Keeps a plan that the operator runs inside itself, and that may have sorts on the GPU.
    pub fn add_inner_plan(&self, plan: &Plan) {
        self.recorded.lock().inner_plans.push(plan.clone());
    }

    pub fn inner_plans(&self) -> Vec<Plan> {
        self.recorded.lock().inner_plans.clone()
    }

    pub fn note_fallback(&self, reason: CpuReason) {
        self.recorded.lock().cpu_reasons.insert(reason);
    }

    pub fn devices(&self) -> Vec<String> {
        let recorded = self.recorded.lock();
        let devices = recorded.sorts.iter().flat_map(|sort| sort.devices());
        let names = devices.map(|device| format!("{} {}", device.info().id, device.info().name));
        Vec::from_iter(BTreeSet::from_iter(names))
    }

    pub fn cpu_reasons(&self) -> Vec<CpuReason> {
        self.recorded.lock().cpu_reasons.iter().cloned().collect()
    }

    pub fn snapshot(&self) -> MetricsSet {
        let recorded = self.recorded.lock();
        let set = ExecutionPlanMetricsSet::from(self.set.clone_inner());
        for metric in &recorded.replays {
            set.register(metric.clone());
        }
        for sort in recorded.sorts.iter().map(|sort| sort.snapshot()) {
            summary(&set, MetricCategory::Rows)
                .global_counter("device_sorts")
                .add(sort.device_sorts);
            let bytes = || summary(&set, MetricCategory::Bytes);
            bytes()
                .global_counter("upload_bytes")
                .add(sort.upload_bytes);
            bytes()
                .global_counter("download_bytes")
                .add(sort.download_bytes);
            bytes()
                .peak_memory_usage("peak_device_bytes", 0)
                .set(sort.peak_device_bytes);
            let time = |name| summary(&set, MetricCategory::Timing).subset_time(name, 0);
            time("upload_time").add_duration(sort.upload_time);
            time("sort_time").add_duration(sort.sort_time);
            time("download_time").add_duration(sort.download_time);
            summary(&set, MetricCategory::Timing)
                .elapsed_compute(0)
                .add_duration(sort.sort_time);
        }
        set.clone_inner()
    }
}

fn summary(set: &ExecutionPlanMetricsSet, category: MetricCategory) -> MetricBuilder<'_> {
    MetricBuilder::new(set)
        .with_type(MetricType::Summary)
        .with_category(category)
}
