//! Runs DataFusion's own operators over input that has been read part of the way.

use std::collections::HashMap;
use std::convert::identity;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::categories::OrderedColumns;
use super::deal::Dealer;
use super::feed::Feed;
use super::memory::copy_of;
use super::{Batches, Task};
use crate::engine::slices;
use crate::plan::Plan;
use crate::plan::job::Kind;
use crate::table::unshared;

/// The job's operators, over replayed input.
#[derive(Clone)]
pub struct Replay {
    plan: Plan,
    ordered: OrderedColumns,
}

impl Replay {
    /// Over the input as it would have come.
    pub fn unchanged(task: &Task, feeds: Vec<Feed>) -> Result<Self> {
        let properties = task.job.stock.input().properties().clone();
        let streams = feeds
            .into_iter()
            .map(|feed| (feed.partition, counted(task, feed.boxed())));
        Self::new(task, properties, streams, identity)
    }

    /// Over the batches taken back from the engine, and the rest of the input.
    ///
    /// The engine joins and slices batches, and DataFusion must reserve each one's whole buffers.
    /// So they come as the input's did: in buffers of their own, with at most `batch_rows` rows.
    pub fn shuffled(
        task: &Task,
        feeds: Vec<Feed>,
        taken_back: Batches,
        batch_rows: usize,
    ) -> Result<Self> {
        let cut = move |batch| stream::iter(slices(batch, batch_rows).map(|rows| unshared(&rows)));
        let taken_back = Dealer::new(restored(task, taken_back).map_ok(cut).try_flatten().boxed());
        let streams = feeds.into_iter().map(|feed| {
            let partition = feed.partition;
            let batches = taken_back.clone().hand(partition).chain(feed);
            (partition, counted(task, batches.boxed()))
        });
        // The engine keeps neither the order of the batches nor their partitions.
        let properties = Arc::new(input_ordered_by(task, None));
        Self::new(task, properties, streams, |input| match task.job.kind {
            Kind::Merge => {
                let sort = SortExec::new(task.job.ordering.clone(), input);
                Arc::new(sort.with_preserve_partitioning(true))
            }
            _ => input,
        })
    }

    /// Over rows that the engine has only sorted. The job's sort passes these on.
    pub fn sorted(task: &Task, mut partition: usize, batches: Batches) -> Result<Self> {
        let mut properties = input_ordered_by(task, Some(task.job.ordering.clone()));
        if task.job.stock.mixes_partitions() {
            // A repartition keeps the order of a single input.
            (properties.partitioning, partition) = (Partitioning::UnknownPartitioning(1), 0);
        }
        let streams = [(partition, restored(task, batches))];
        Self::new(task, Arc::new(properties), streams, identity)
    }

    /// `prepare` adds any operators that come before the job's.
    fn new(
        task: &Task,
        properties: Arc<PlanProperties>,
        streams: impl IntoIterator<Item = (usize, Batches)>,
        prepare: impl FnOnce(Plan) -> Plan,
    ) -> Result<Self> {
        let ordered = OrderedColumns::of(&task.job);
        let observed = |(partition, batches)| (partition, ordered.observe(batches));
        let streams = Mutex::new(streams.into_iter().map(observed).collect());
        let input = prepare(Arc::new(ReplayExec {
            properties,
            streams,
        }));
        let plan = task.job.stock.over(input)?.top().clone();
        Ok(Self { plan, ordered })
    }

    pub fn execute(
        self,
        task: &Task,
        partition: usize,
        mut context: Arc<TaskContext>,
    ) -> Result<Batches> {
        if task.job.kind == Kind::Merge {
            context = fit_added_sorts(task, context);
        }
        let output = self.plan.execute(partition, context)?;
        task.metrics.adopt(&self.plan)?;
        Ok(self.ordered.restore(output))
    }
}

/// Each sort sets 10 MB aside by default, which a pool that was enough for a merge may not have.
/// Together they get at most a quarter of it.
fn fit_added_sorts(task: &Task, context: Arc<TaskContext>) -> Arc<TaskContext> {
    let MemoryLimit::Finite(limit) = context.memory_pool().memory_limit() else {
        return context;
    };
    let sorts = task
        .job
        .stock
        .input()
        .output_partitioning()
        .partition_count();
    let mut config = context.session_config().clone();
    let set_aside = &mut config.options_mut().execution.sort_spill_reservation_bytes;
    *set_aside = (*set_aside).min(limit / (4 * sorts.max(1)));
    Arc::new(copy_of(&context).with_session_config(config))
}

/// The properties of the job's input, with nothing known about its rows but `ordering`.
fn input_ordered_by(task: &Task, ordering: Option<LexOrdering>) -> PlanProperties {
    let input = task.job.stock.input();
    let known = EquivalenceProperties::new_with_orderings(input.schema(), ordering);
    PlanProperties::clone(input.properties()).with_eq_properties(known)
}

fn restored(task: &Task, batches: Batches) -> Batches {
    let layout = task.layout.clone();
    batches.map(move |batch| layout.restore(&batch?)).boxed()
}

fn counted(task: &Task, batches: Batches) -> Batches {
    let rows = task.metrics.cpu_rows.clone();
    batches
        .inspect_ok(move |batch| rows.add(batch.num_rows()))
        .boxed()
}

/// A leaf that hands out the stream of each partition once.
struct ReplayExec {
    properties: Arc<PlanProperties>,
    streams: Mutex<HashMap<usize, Batches>>,
}

impl fmt::Debug for ReplayExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for ReplayExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for ReplayExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![]
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.streams.lock().remove(&partition);
        let batches = batches
            .ok_or_else(|| internal_datafusion_err!("partition {partition} was replayed twice"))?;
        let stream = RecordBatchStreamAdapter::new(self.schema(), batches);
        Ok(make_cooperative(Box::pin(stream)))
    }
}
