//! New DataFusion operators that do the engine's work on the engine's columns.
//!
//! They finish a sort whose rows come back from the engine in a form that the replaced operators
//! cannot read.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::functions_aggregate::{
    array_agg, average, count, first_last, median, min_max, percentile_cont, string_agg, sum,
};
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{AggregateUDF, Operator, WindowFunctionDefinition};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, lit};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::create_window_expr;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::state::OperatorState;
use crate::engine::WindowRows;
use crate::plan::Plan;
use crate::plan::limit::with_exact_top_k;
use crate::plan::rewrite::{
    Call, CallStep, Calls, Function, all_columns, column_index, reads_only, sorted_window,
};
use crate::plan::sliding_sum::SlidingSum;

/// Builds operators whose leading columns are the output of the replaced ones.
pub struct Equivalent<'a> {
    pub state: &'a OperatorState,
    /// Whether they treat all partitions as one input, and then have those of the replaced operators.
    /// Otherwise each partition stays by itself.
    pub mixes_partitions: bool,
}

impl Equivalent<'_> {
    /// `input` has the engine's columns. If it has an ordering, that is [`Self::first_sort`].
    pub fn operators(&self, input: Plan) -> Result<Plan> {
        let rewrite = &self.state.rewrite;
        let (Some(calls), Some(finisher)) = (&rewrite.calls, &self.state.finisher) else {
            return self.merged(
                self.first_sort()?,
                rewrite.fetch,
                sorted(self.first_sort()?, rewrite.fetch, input)?,
            );
        };
        let computed = match calls.rows {
            WindowRows::Groups(_) => self.aggregate(calls, input)?,
            _ => self.windows(calls, input)?,
        };
        // Both kinds have the columns that pass through first, and the results last.
        let (columns, results) = (all_columns(&computed.schema()), finisher.calls.len());
        let passed = &columns[..finisher.passed_columns()];
        let finished = projected(
            [passed, &columns[columns.len() - results..]].concat(),
            computed,
        )?;
        let output = projected(finisher.outputs.clone(), finished)?;
        Ok(
            match rewrite
                .replaced
                .top()
                .output_partitioning()
                .partition_count()
            {
                count @ 2.. if self.mixes_partitions => Arc::new(RepartitionExec::try_new(
                    output,
                    Partitioning::RoundRobinBatch(count),
                )?),
                _ => output,
            },
        )
    }

    pub fn first_sort(&self) -> Result<LexOrdering> {
        self.ordering(&self.state.rewrite.ordering)
    }

    /// An expression of the rewrite, as one of the engine's columns or as a result that follows those.
    fn column(&self, expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        let (columns, input) = (
            &self.state.engine_columns,
            self.state.rewrite.replaced.input().schema(),
        );
        let fields = columns.schema().fields();
        let (name, index) = match (columns.position_of(expr), expr.downcast_ref::<Column>()) {
            (Some(index), _) => (fields[index].name().as_str(), index),
            (None, Some(result)) => (
                result.name(),
                fields.len() + result.index() - input.fields().len(),
            ),
            (None, None) => return internal_err!("the engine has no column for {expr}"),
        };
        Ok(Arc::new(Column::new(name, index)))
    }

    fn keys(&self, keys: &[PhysicalSortExpr]) -> Result<Vec<PhysicalSortExpr>> {
        let key = |key: &PhysicalSortExpr| {
            Ok(PhysicalSortExpr::new(self.column(&key.expr)?, key.options))
        };
        keys.iter().map(key).collect()
    }

    fn ordering(&self, keys: &[PhysicalSortExpr]) -> Result<LexOrdering> {
        LexOrdering::new(self.keys(keys)?)
            .ok_or_else(|| internal_datafusion_err!("a sort has no key"))
    }

    fn merged(&self, keys: LexOrdering, fetch: Option<usize>, input: Plan) -> Result<Plan> {
        Ok(match self.mixes_partitions {
            true => Arc::new(SortPreservingMergeExec::new(keys, input).with_fetch(fetch)),
            false => input,
        })
    }

    /// Brings the rows that share `keys` into one partition.
    fn by_hash(&self, keys: Vec<PhysicalExprRef>, input: Plan) -> Result<Plan> {
        let partitions = input.output_partitioning().partition_count();
        Ok(
            match (self.mixes_partitions && partitions > 1, keys.is_empty()) {
                (false, _) => input,
                (true, true) => Arc::new(CoalescePartitionsExec::new(input)),
                (true, false) => Arc::new(RepartitionExec::try_new(
                    input,
                    Partitioning::Hash(keys, partitions),
                )?),
            },
        )
    }

    /// The arguments of a call, with its constants.
    fn arguments(&self, call: &Call) -> Result<Vec<PhysicalExprRef>> {
        let argument = match (&call.argument, &call.function) {
            (None, Function::Count) => Some(lit(1)),
            (argument, _) => argument
                .as_ref()
                .map(|expr| self.column(expr))
                .transpose()?,
        };
        let default = match &call.function {
            Function::Shift { default, .. } => Some(default.clone()),
            _ => None,
        };
        let constants = call.function.parameter().into_iter().chain(default);
        Ok(argument.into_iter().chain(constants.map(lit)).collect())
    }

    fn windows(&self, calls: &Calls, mut plan: Plan) -> Result<Plan> {
        let mut keys = self.first_sort()?;
        let mut is_sorted = plan.output_ordering().is_some();
        for stage in calls
            .steps
            .chunk_by(|_, next| matches!(next, CallStep::Call(_)))
        {
            let mut windows = vec![];
            for step in stage {
                match step {
                    CallStep::Sort(next) => (keys, is_sorted) = (self.ordering(next)?, false),
                    CallStep::Call(call) => windows.push(&**call),
                }
            }
            if !is_sorted {
                // The partitions of a stage's windows are all leading keys of its sort.
                let shared = windows.iter().map(|call| call.partition_by.len()).min();
                let shared = keys
                    .iter()
                    .take(shared.unwrap_or(0))
                    .map(|key| key.expr.clone());
                plan = match Vec::from_iter(shared) {
                    shared if shared.is_empty() => {
                        self.merged(keys.clone(), None, sorted(keys.clone(), None, plan)?)?
                    }
                    shared => sorted(keys.clone(), None, self.by_hash(shared, plan)?)?,
                };
            }
            // As few operators as can be, since each multiplies the buffers that its views list.
            let width = self.state.rewrite.replaced.input().schema().fields().len();
            let can_join = |earlier: &&Call, call: &&Call| {
                earlier.partition_by == call.partition_by
                    && call.expressions().all(|expr| reads_only(expr, width))
            };
            for together in windows.chunk_by(can_join) {
                let exprs = together.iter().map(|call| self.window(call, &plan));
                plan = sorted_window(
                    exprs.collect::<Result<_>>()?,
                    plan,
                    !together[0].partition_by.is_empty(),
                )?;
            }
        }
        plan = self.merged(keys, None, plan)?;
        Ok(match calls.rows {
            WindowRows::First(rows) => Arc::new(LocalLimitExec::new(plan, rows)),
            WindowRows::TopRanks { function, max_rank } => {
                let first_result = self.state.engine_columns.schema().fields().len();
                let rank = all_columns(&plan.schema()).swap_remove(first_result + function);
                let is_kept = BinaryExpr::new(rank, Operator::LtEq, lit(max_rank));
                Arc::new(FilterExec::try_new(Arc::new(is_kept), plan)?)
            }
            WindowRows::All | WindowRows::Groups(_) => plan,
        })
    }

    fn window(&self, call: &Call, input: &Plan) -> Result<Arc<dyn WindowExpr>> {
        let mut functions = all_default_window_functions().into_iter();
        let function = match functions.find(|function| function.name() == call.function.name()) {
            Some(function) => WindowFunctionDefinition::WindowUDF(function),
            None => {
                let function = aggregate_function(&call.function)?;
                let exact = SlidingSum::replacing(&function, call.field.data_type());
                WindowFunctionDefinition::AggregateUDF(exact.unwrap_or(function))
            }
        };
        let partition_by = self
            .keys(&call.partition_by)?
            .into_iter()
            .map(|key| key.expr);
        create_window_expr(
            &function,
            call.field.name().clone(),
            &self.arguments(call)?,
            &Vec::from_iter(partition_by),
            &self.keys(&call.order_by)?,
            call.frame.clone(),
            input.schema(),
            call.ignores_nulls,
            false,
            call.filter
                .as_ref()
                .map(|filter| self.column(filter))
                .transpose()?,
        )
    }

    fn aggregate(&self, calls: &Calls, input: Plan) -> Result<Plan> {
        let schema = input.schema();
        let groups = &all_columns(&schema)[..self.state.spec.output_columns];
        let aggregate = |call: &Call| {
            let orders_itself = matches!(call.function, Function::Median | Function::Percentile(_));
            AggregateExprBuilder::new(aggregate_function(&call.function)?, self.arguments(call)?)
                .order_by(if orders_itself {
                    vec![]
                } else {
                    self.keys(&call.order_by)?
                })
                .with_ignore_nulls(call.ignores_nulls)
                .schema(schema.clone())
                .alias(call.field.name())
                .build()
                .map(Arc::new)
        };
        let filter = |call: &Call| {
            call.filter
                .as_ref()
                .map(|filter| self.column(filter))
                .transpose()
        };
        let names = schema.fields().iter().map(|field| field.name().clone());
        let named = groups.iter().cloned().zip(names);
        let plan = Arc::new(AggregateExec::try_new(
            AggregateMode::SinglePartitioned,
            PhysicalGroupBy::new_single(named.collect()),
            calls.calls().map(aggregate).collect::<Result<_>>()?,
            calls.calls().map(filter).collect::<Result<_>>()?,
            self.by_hash(groups.to_vec(), input)?,
            schema.clone(),
        )?);
        // The groups come out in order, which the replaced operators may have promised.
        let keys = self.first_sort()?.into_iter();
        let keys =
            keys.take_while(|key| column_index(&key.expr).is_some_and(|at| at < groups.len()));
        match LexOrdering::new(keys) {
            Some(keys) => self.merged(keys.clone(), None, sorted(keys, None, plan)?),
            None => Ok(plan),
        }
    }
}

fn sorted(keys: LexOrdering, fetch: Option<usize>, input: Plan) -> Result<Plan> {
    let sort = SortExec::new(keys, input).with_preserve_partitioning(true);
    with_exact_top_k(Arc::new(sort.with_fetch(fetch)))
}

fn projected(exprs: Vec<PhysicalExprRef>, input: Plan) -> Result<Plan> {
    let named = exprs.into_iter().map(|expr| {
        let name = expr
            .downcast_ref::<Column>()
            .map_or("value", Column::name)
            .to_owned();
        ProjectionExpr::new(expr, name)
    });
    Ok(Arc::new(ProjectionExec::try_new(
        Vec::from_iter(named),
        input,
    )?))
}

fn aggregate_function(function: &Function) -> Result<Arc<AggregateUDF>> {
    Ok(match function {
        Function::Count => count::count_udaf(),
        Function::Sum => sum::sum_udaf(),
        Function::Avg => average::avg_udaf(),
        Function::Min => min_max::min_udaf(),
        Function::Max => min_max::max_udaf(),
        Function::Nth(1) => first_last::first_value_udaf(),
        Function::Nth(-1) => first_last::last_value_udaf(),
        Function::Median => median::median_udaf(),
        Function::Percentile(_) => percentile_cont::percentile_cont_udaf(),
        Function::ArrayAgg => array_agg::array_agg_udaf(),
        Function::StringAgg(_) => string_agg::string_agg_udaf(),
        other => return internal_err!("{} is no aggregate", other.name()),
    })
}
