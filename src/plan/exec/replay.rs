//! Runs DataFusion's own operators over input that has been read part of the way.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::categories::OrderedColumns;
use super::dealer::Dealer;
use super::equivalent;
use super::feed::{Batches, Feed};
use super::memory::copy_of;
use super::task::Task;
use crate::columns::unshared;
use crate::engine::slices;
use crate::plan::Plan;
use crate::plan::job::{Kind, select};

/// DataFusion's operators, over input that has been read in part or in whole.
#[derive(Clone)]
pub struct Replay {
    plan: Plan,
    columns: Columns,
    ordered: OrderedColumns,
}

/// The columns of the batches that are replayed, which decide the operators that read them.
#[derive(Clone, Copy, PartialEq)]
enum Columns {
    /// The input's, for the replaced operators.
    Input,
    /// The engine's, for [`equivalent`] operators.
    Engine,
}

impl Replay {
    /// Over the input as it would have come.
    pub fn unchanged(task: &Task, feeds: Vec<Feed>) -> Result<Self> {
        let properties = task.job.stock.input().properties().clone();
        let streams = feeds
            .into_iter()
            .map(|feed| (feed.partition, counted(task, feed.boxed())));
        Self::new(task, Columns::Input, properties, streams)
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
        let columns = Columns::after_engine(task);
        let cut =
            move |batch| stream::iter(slices(batch, batch_rows).map(|rows| Ok(unshared(&rows)?)));
        let taken_back = columns.of_engine_rows(task, taken_back);
        let taken_back = Dealer::new(taken_back.map_ok(cut).try_flatten().boxed());
        let streams = feeds.into_iter().map(|feed| {
            let partition = feed.partition;
            let unread = columns.of_input_rows(task, feed.boxed());
            let batches = taken_back.clone().hand(partition).chain(unread);
            (partition, counted(task, batches.boxed()))
        });
        // The engine keeps neither the order of the batches nor their partitions.
        let properties = columns.properties(task, None, task.job.stock.input_partitions());
        Self::new(task, columns, properties, streams)
    }

    /// Over rows that the engine has sorted, without computing their window.
    pub fn sorted(task: &Task, partition: usize, batches: Batches) -> Result<Self> {
        let columns = Columns::after_engine(task);
        let ordering = match columns {
            Columns::Input => task.job.ordering.clone(),
            Columns::Engine => equivalent::ordering(&task.spec)?,
        };
        let (partition, partitions) = match task.job.stock.mixes_partitions() {
            // A repartition keeps the order of a single input.
            true => (0, 1),
            false => (partition, task.job.stock.input_partitions()),
        };
        let properties = columns.properties(task, Some(ordering), partitions);
        let streams = [(partition, columns.of_engine_rows(task, batches))];
        Self::new(task, columns, properties, streams)
    }

    fn new(
        task: &Task,
        columns: Columns,
        properties: Arc<PlanProperties>,
        streams: impl IntoIterator<Item = (usize, Batches)>,
    ) -> Result<Self> {
        let ordered = OrderedColumns::of(&task.job, columns == Columns::Engine);
        let observed = |(partition, batches)| (partition, ordered.observe(batches));
        let streams = Mutex::new(streams.into_iter().map(observed).collect());
        let input = Arc::new(ReplayExec {
            properties,
            streams,
        });
        let plan = match columns {
            Columns::Input => task.job.stock.over(input)?.top().clone(),
            Columns::Engine => equivalent::operators(&task.job.stock, &task.spec, input)?,
        };
        Ok(Self {
            plan,
            columns,
            ordered,
        })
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
        let mut output = self.plan.execute(partition, context)?.boxed();
        task.metrics.adopt(&self.plan)?;
        if self.columns == Columns::Engine {
            // Equivalent operators have other names for the columns, and the keys after them.
            let schema = task.job.stock.top().schema();
            let rename = move |batch| select(&batch, 0..schema.fields().len(), &schema);
            output = output.map(move |batch| rename(batch?)).boxed();
        }
        Ok(self.ordered.restore(output))
    }
}

impl Columns {
    /// For rows that come back from the engine. A replaced merge could not sort them.
    fn after_engine(task: &Task) -> Self {
        match task.layout.has_all_input() && task.job.kind != Kind::Merge {
            true => Self::Input,
            false => Self::Engine,
        }
    }

    fn of_engine_rows(self, task: &Task, batches: Batches) -> Batches {
        let layout = task.layout.clone();
        match self {
            Self::Input => batches.map(move |batch| layout.restore(&batch?)).boxed(),
            Self::Engine => batches,
        }
    }

    fn of_input_rows(self, task: &Task, batches: Batches) -> Batches {
        let layout = task.layout.clone();
        match self {
            Self::Input => batches,
            Self::Engine => batches.map(move |batch| layout.for_engine(&batch?)).boxed(),
        }
    }

    /// The properties of a source of these columns, of whose rows only `ordering` is known.
    fn properties(
        self,
        task: &Task,
        ordering: Option<LexOrdering>,
        partitions: usize,
    ) -> Arc<PlanProperties> {
        let input = task.job.stock.input();
        let schema = match self {
            Self::Input => input.schema(),
            Self::Engine => task.layout.schema().clone(),
        };
        let properties = PlanProperties::clone(input.properties())
            .with_eq_properties(EquivalenceProperties::new_with_orderings(schema, ordering))
            .with_partitioning(Partitioning::UnknownPartitioning(partitions));
        Arc::new(properties)
    }
}

/// Each sort sets 10 MB aside by default, which a pool that was enough for a merge may not have.
/// Together they get at most a quarter of it.
fn fit_added_sorts(task: &Task, context: Arc<TaskContext>) -> Arc<TaskContext> {
    let MemoryLimit::Finite(limit) = context.memory_pool().memory_limit() else {
        return context;
    };
    let sorts = task.job.stock.input_partitions();
    let mut config = context.session_config().clone();
    let set_aside = &mut config.options_mut().execution.sort_spill_reservation_bytes;
    *set_aside = (*set_aside).min(limit / (4 * sorts.max(1)));
    Arc::new(copy_of(&context).with_session_config(config))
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
