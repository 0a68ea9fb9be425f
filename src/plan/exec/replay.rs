//! Runs DataFusion's own operators over input that has been read part of the way.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::categories::OrderedColumns;
use super::equivalent::Equivalent;
use super::input::{BatchStream, ReplayableInput};
use super::memory::clone_context;
use super::shared_output::SharedOutput;
use super::state::OperatorState;
use crate::columns::{slices, unshared};
use crate::plan::Plan;
use crate::plan::rewrite::{RewriteKind, select};

/// DataFusion's operators, over input that has been read in part or in whole.
#[derive(Clone)]
pub struct Replay {
    plan: Plan,
    columns: ReplayedColumns,
    ordered: OrderedColumns,
}

/// The columns of the batches that are replayed, which decide the operators that read them.
#[derive(Clone, Copy, PartialEq)]
enum ReplayedColumns {
    /// The input's, for the replaced operators.
    Input,
    /// The engine's, for [`Equivalent`] operators.
    Engine,
}

impl Replay {
    /// Replays the input exactly as it came, before the engine has seen any of it.
    pub fn unchanged(state: &OperatorState, inputs: Vec<ReplayableInput>) -> Result<Self> {
        let properties = state.rewrite.replaced.input().properties().clone();
        let streams = inputs
            .into_iter()
            .map(|input| (input.partition, counted(state, input.boxed())));
        Self::new(state, ReplayedColumns::Input, false, properties, streams)
    }

    /// Replays the batches taken back from the engine after a fault, then the rest of the input.
    ///
    /// The engine returns slices of larger batches, and DataFusion would reserve the whole buffers
    /// for each. So they are copied into batches of at most `batch_rows` rows, like the input's.
    pub fn shuffled(
        state: &OperatorState,
        inputs: Vec<ReplayableInput>,
        taken_back: BatchStream,
        batch_rows: usize,
    ) -> Result<Self> {
        let columns = ReplayedColumns::after_engine(state);
        let cut =
            move |batch| stream::iter(slices(batch, batch_rows).map(|rows| Ok(unshared(&rows)?)));
        let taken_back = columns.of_engine_rows(state, taken_back);
        let taken_back = SharedOutput::new(taken_back.map_ok(cut).try_flatten().boxed());
        let streams = inputs.into_iter().map(|input| {
            let partition = input.partition;
            let unread = columns.of_input_rows(state, input.boxed());
            let batches = taken_back.clone().stream_for(partition).chain(unread);
            (partition, counted(state, batches.boxed()))
        });
        // The engine keeps neither the order of the batches nor their partitions. But a window that has
        // no sort of its own has one partition here, whose rows come back as they went.
        let rewrite = &state.rewrite;
        let is_in_order = rewrite.kind == RewriteKind::Streamed
            && rewrite
                .calls
                .as_ref()
                .is_some_and(|calls| !calls.is_aggregate());
        let properties =
            columns.properties(state, is_in_order, rewrite.replaced.input_partitions())?;
        Self::new(
            state,
            columns,
            rewrite.replaced.mixes_partitions(),
            properties,
            streams,
        )
    }

    /// Computes the window over rows that the engine could only sort. The result has one partition.
    pub fn sorted(state: &OperatorState, batches: BatchStream) -> Result<Self> {
        let properties = ReplayedColumns::Engine.properties(state, true, 1)?;
        let properties = Arc::unwrap_or_clone(properties).with_emission_type(EmissionType::Final);
        let mut replay = Self::new(
            state,
            ReplayedColumns::Engine,
            false,
            properties.into(),
            [(0, batches)],
        )?;
        if let Some(plan_separately) = state.rewrite.plan_separately {
            replay.plan = plan_separately(&replay.plan, &state.options)?;
            state.metrics.add_inner_plan(&replay.plan);
        }
        Ok(replay)
    }

    fn new(
        state: &OperatorState,
        columns: ReplayedColumns,
        mixes_partitions: bool,
        properties: Arc<PlanProperties>,
        streams: impl IntoIterator<Item = (usize, BatchStream)>,
    ) -> Result<Self> {
        let ordered = OrderedColumns::of(state, columns == ReplayedColumns::Engine);
        let observed = |(partition, batches)| (partition, ordered.observe(batches));
        let streams = Mutex::new(streams.into_iter().map(observed).collect());
        let input = Arc::new(ReplayExec {
            properties,
            streams,
        });
        let plan = match columns {
            ReplayedColumns::Input => state.rewrite.replaced.over(input)?.top().clone(),
            ReplayedColumns::Engine => Equivalent {
                state,
                mixes_partitions,
            }
            .operators(input)?,
        };
        Ok(Self {
            plan,
            columns,
            ordered,
        })
    }

    pub fn execute(
        self,
        state: &OperatorState,
        partition: usize,
        mut context: Arc<TaskContext>,
    ) -> Result<BatchStream> {
        if state.rewrite.kind == RewriteKind::Merge {
            context = fit_added_sorts(state, context);
        }
        let mut output = self.plan.execute(partition, context)?.boxed();
        state.metrics.add_replay(&self.plan)?;
        if self.columns == ReplayedColumns::Engine {
            // Equivalent operators have other names for the columns, and the keys after them.
            let schema = state.rewrite.replaced.top().schema();
            let rename = move |batch| select(&batch, 0..schema.fields().len(), &schema);
            output = output.map(move |batch| rename(batch?)).boxed();
        }
        Ok(self.ordered.restore(output))
    }
}

impl ReplayedColumns {
    /// The choice for rows that come back from the engine. The replaced operators cannot read them
    /// if an input column is missing, or if they need their input in an order or in partitions.
    fn after_engine(state: &OperatorState) -> Self {
        let is_sort = state.rewrite.kind == RewriteKind::Sort && state.rewrite.calls.is_none();
        match is_sort && state.engine_columns.has_all_input() {
            true => Self::Input,
            false => Self::Engine,
        }
    }

    fn of_engine_rows(self, state: &OperatorState, batches: BatchStream) -> BatchStream {
        let engine_columns = state.engine_columns.clone();
        match self {
            Self::Input => batches
                .map(move |batch| engine_columns.restore(&batch?))
                .boxed(),
            Self::Engine => batches,
        }
    }

    fn of_input_rows(self, state: &OperatorState, batches: BatchStream) -> BatchStream {
        let engine_columns = state.engine_columns.clone();
        match self {
            Self::Input => batches,
            Self::Engine => batches
                .map(move |batch| engine_columns.for_engine(&batch?))
                .boxed(),
        }
    }

    /// The properties of a source of these columns, whose rows are in the order of the first sort or in none.
    fn properties(
        self,
        state: &OperatorState,
        is_in_order: bool,
        partitions: usize,
    ) -> Result<Arc<PlanProperties>> {
        let equivalent = Equivalent {
            state,
            mixes_partitions: false,
        };
        let ordering = is_in_order.then(|| equivalent.first_sort()).transpose()?;
        let input = state.rewrite.replaced.input();
        let schema = match self {
            Self::Input => input.schema(),
            Self::Engine => state.engine_columns.schema().clone(),
        };
        let properties = PlanProperties::clone(input.properties())
            .with_eq_properties(EquivalenceProperties::new_with_orderings(schema, ordering))
            .with_partitioning(Partitioning::UnknownPartitioning(partitions));
        Ok(Arc::new(properties))
    }
}

/// Limits the sorts that stand in for a merge to a quarter of the pool for their spill
/// reservations. The default is 10 MB each, which a pool that was enough for the merge may not
/// have.
fn fit_added_sorts(state: &OperatorState, context: Arc<TaskContext>) -> Arc<TaskContext> {
    let MemoryLimit::Finite(limit) = context.memory_pool().memory_limit() else {
        return context;
    };
    let sort_count = state.rewrite.replaced.input_partitions();
    let mut config = context.session_config().clone();
    let set_aside = &mut config.options_mut().execution.sort_spill_reservation_bytes;
    *set_aside = (*set_aside).min(limit / (4 * sort_count.max(1)));
    Arc::new(clone_context(&context).with_session_config(config))
}

fn counted(state: &OperatorState, batches: BatchStream) -> BatchStream {
    let rows = state.metrics.cpu_rows.clone();
    batches
        .inspect_ok(move |batch| rows.add(batch.num_rows()))
        .boxed()
}

/// A leaf that hands out the stream of each partition once.
struct ReplayExec {
    properties: Arc<PlanProperties>,
    streams: Mutex<HashMap<usize, BatchStream>>,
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
