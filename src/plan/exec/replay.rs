//! Runs DataFusion's own operators over input that has been read part of the way.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::deal::Dealer;
use super::feed::Feed;
use super::{Batches, Task};
use crate::plan::Plan;
use crate::plan::job::Kind;

/// The job's operators over its input, as it would have come.
pub fn unchanged(task: &Task, feeds: Vec<Feed>) -> Result<Plan> {
    let properties = task.job.stock.input().properties().clone();
    let streams = feeds
        .into_iter()
        .map(|feed| (feed.partition, counted(task, feed.boxed())));
    over(task, ReplayExec::plan(properties, streams))
}

/// The job's operators over the batches taken back from the engine, and the rest of the input.
pub fn shuffled(task: &Task, feeds: Vec<Feed>, taken_back: Batches) -> Result<Plan> {
    let taken_back = Dealer::new(restored(task, taken_back));
    let streams = feeds.into_iter().map(|feed| {
        let partition = feed.partition;
        let batches = taken_back.clone().hand(partition).chain(feed);
        (partition, counted(task, batches.boxed()))
    });
    // The engine keeps neither the order of the batches nor their partitions.
    let mut input = ReplayExec::plan(Arc::new(input_ordered_by(task, None)), streams);
    if task.job.kind == Kind::Merge {
        let sort = SortExec::new(task.job.ordering.clone(), input);
        input = Arc::new(sort.with_preserve_partitioning(true));
    }
    over(task, input)
}

/// The job's operators over rows that the engine has only sorted. Their sort passes these on.
pub fn sorted(task: &Task, mut partition: usize, batches: Batches) -> Result<Plan> {
    let mut properties = input_ordered_by(task, Some(task.job.ordering.clone()));
    if task.job.stock.mixes_partitions() {
        // A repartition keeps the order of a single input.
        (properties.partitioning, partition) = (Partitioning::UnknownPartitioning(1), 0);
    }
    let streams = [(partition, restored(task, batches))];
    over(task, ReplayExec::plan(Arc::new(properties), streams))
}

fn over(task: &Task, input: Plan) -> Result<Plan> {
    Ok(task.job.stock.over(input)?.top().clone())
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

impl ReplayExec {
    fn plan(
        properties: Arc<PlanProperties>,
        streams: impl IntoIterator<Item = (usize, Batches)>,
    ) -> Plan {
        let streams = Mutex::new(streams.into_iter().collect());
        Arc::new(Self {
            properties,
            streams,
        })
    }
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
