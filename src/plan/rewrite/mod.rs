//! Describes a chain of DataFusion's operators as one sort that the engine can do.

mod call;
mod engine_columns;
mod finish;
mod lower;
mod range_target;
mod replaced;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, IsNotNullExpr};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};

use super::{GpuSortOptions, Plan};
use crate::columns::Storage;
use crate::engine::{SortKey, SortSpec, WindowRows};
use crate::policy::CpuReason;
use crate::policy::Work;
pub use call::{Call, CallStep, Calls, Function};
pub use engine_columns::{EngineColumns, all_columns, column_index, select};
pub use finish::Finisher;
pub use lower::{input_columns, reads_only};
pub use replaced::{ReplacedOperators, exact_rows, is_exchange, sorted_window};

/// The operators that one `GpuSortExec` replaces, and what they compute from their input.
#[derive(Clone, Debug)]
pub struct SortRewrite {
    /// The engine's output stands in for that of the topmost.
    pub replaced: ReplacedOperators,
    pub kind: RewriteKind,
    pub ordering: LexOrdering,
    pub fetch: Option<usize>,
    /// The output columns, in terms of the input and of the calls.
    pub outputs: Vec<PhysicalExprRef>,
    /// The window functions or the aggregates.
    pub calls: Option<Calls>,
    /// For windows that have several sorts and do not fit the device together: plans each sort of
    /// DataFusion's equivalent operators for the GPU by itself.
    pub plan_separately: Option<fn(&Plan, &GpuSortOptions) -> Result<Plan>>,
    /// Overrides the session's batch size for the engine's output.
    pub batch_size: Option<usize>,
    /// Another branch of the plan has a join that cannot spill.
    pub is_beside_join: bool,
}

/// The rewrite of an operator, or the reason why it has none.
pub type Attempt = Result<SortRewrite, CpuReason>;

/// What the replaced operators do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RewriteKind {
    Sort,
    /// They merge partitions that are each sorted.
    Merge,
    /// They keep the first rows of each group, in a hash table.
    FirstOfGroups,
    /// They compute windows or aggregates over input that is in order already.
    Streamed,
}

/// A rewrite in the engine's terms.
pub struct EngineWork {
    pub columns: Arc<EngineColumns>,
    pub spec: SortSpec,
    /// `None` if the engine's output is the operator's.
    pub finisher: Option<Finisher>,
}

impl SortRewrite {
    /// A rewrite that returns whole input rows in order.
    pub fn new(replaced: ReplacedOperators, kind: RewriteKind, ordering: LexOrdering) -> Self {
        Self {
            outputs: all_columns(&replaced.input().schema()),
            replaced,
            kind,
            ordering,
            fetch: None,
            calls: None,
            plan_separately: None,
            batch_size: None,
            is_beside_join: false,
        }
    }

    /// The same rewrite with another limit, if each of its operators can take one.
    pub fn with_fetch(&self, fetch: Option<usize>) -> Option<Self> {
        let replaced = self.replaced.with_fetch(fetch)?;
        self.calls.is_none().then(|| Self {
            replaced,
            fetch,
            ..self.clone()
        })
    }

    /// What the replaced operators do with the rows.
    pub fn work(&self) -> Work {
        let Some(calls) = &self.calls else {
            return Work::Sort;
        };
        let makes_lists =
            |call: &Call| matches!(call.function, Function::ArrayAgg | Function::StringAgg(_));
        match (calls.is_aggregate(), self.kind) {
            (false, _) if calls.only_total_partitions() => Work::Grouping,
            (false, _) => Work::Window,
            (true, _) if calls.calls().any(makes_lists) => Work::Sort,
            (true, RewriteKind::FirstOfGroups) => Work::Scan,
            (true, _) => Work::Grouping,
        }
    }

    /// Adds a call, and returns the column of its result. `None` if a limit has cut the rows.
    pub fn add_call(&mut self, mut call: Call) -> Option<PhysicalExprRef> {
        let input = self.replaced.input().schema();
        let calls = self.calls.get_or_insert(Calls {
            steps: vec![],
            rows: WindowRows::All,
        });
        if let WindowRows::First(_) = calls.rows {
            return None;
        }
        // `count` needs only a bit for each row. And the nulls among a dictionary's values, or in a type
        // with no bitmap, show only on the host.
        let is_counted = call.function == Function::Count;
        let hides_nulls = |of: &DataType| calls.is_aggregate() && Storage::of(of).is_none();
        let is_tested_on_host = |argument: &PhysicalExprRef| {
            lower::reads_only(argument, input.fields().len())
                && (is_counted || argument.data_type(&input).is_ok_and(|of| hides_nulls(&of)))
        };
        if let Some(argument) = call
            .argument
            .clone()
            .filter(|of| call.ignores_nulls && is_tested_on_host(of))
        {
            let is_valid: PhysicalExprRef = Arc::new(IsNotNullExpr::new(argument));
            let both =
                |filter| Arc::new(BinaryExpr::new(filter, Operator::And, is_valid.clone())) as _;
            call.filter = Some(call.filter.map_or(is_valid.clone(), both));
            call.argument = call.argument.filter(|_| !is_counted);
        }
        let result = Column::new(
            call.field.name(),
            input.fields().len() + calls.calls().count(),
        );
        calls.steps.push(CallStep::Call(call.into()));
        Some(Arc::new(result))
    }

    /// Fails if the GPU cannot do it.
    pub fn for_engine(&self) -> Result<EngineWork> {
        let (input, output) = (self.replaced.input().schema(), self.replaced.top().schema());
        let (columns, window, finisher) = match &self.calls {
            Some(calls) => {
                let lowered = lower::lower(
                    calls,
                    &self.ordering,
                    input,
                    (&self.outputs, output.clone()),
                )?;
                (
                    lowered.columns,
                    Some(lowered.window),
                    Some(lowered.finisher),
                )
            }
            None => {
                let keys = Vec::from_iter(self.ordering.iter().map(|key| key.expr.clone()));
                (
                    EngineColumns::new(input, &output, &self.outputs, &keys)?,
                    None,
                    None,
                )
            }
        };
        let key = |key: &PhysicalSortExpr| {
            let column = columns.position_of(&key.expr);
            Ok(SortKey {
                column: column.ok_or_else(|| internal_datafusion_err!("{key} has no column"))?,
                options: key.options,
            })
        };
        let keys = self.ordering.iter().map(key).collect::<Result<_>>()?;
        let mut spec = SortSpec::new(columns.schema().clone(), keys);
        spec.output_columns = finisher
            .as_ref()
            .map_or(self.outputs.len(), Finisher::passed_columns);
        (spec.limit, spec.window) = (self.fetch, window);
        spec.check()?;

        // A later version of DataFusion may add an output column to one of these operators.
        let ours: Vec<_> = match &finisher {
            Some(finisher) => finisher.output_types()?,
            None => spec
                .output_schema()
                .fields()
                .iter()
                .map(|of| of.data_type().clone())
                .collect(),
        };
        if !ours
            .iter()
            .eq(output.fields().iter().map(|field| field.data_type()))
        {
            return internal_err!("the GPU would give the types {ours:?}, not {output}");
        }
        let columns = Arc::new(columns);
        Ok(EngineWork {
            columns,
            spec,
            finisher,
        })
    }
}
