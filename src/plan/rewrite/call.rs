//! Calls of window functions and aggregates, in a form that is neither DataFusion's nor the engine's.
//!
//! The rules read them from DataFusion's operators. `lower.rs` turns them into the engine's functions,
//! and a replay turns them back into operators.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::WindowFrame;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};

use crate::engine::{Ranking, WindowRows};

/// What follows the first sort.
///
/// Expressions here, and the outputs of the rewrite, read the columns of the input and then the result
/// of each call in turn.
#[derive(Clone, Debug)]
pub struct Calls {
    pub steps: Vec<CallStep>,
    /// A function that it names is counted among the calls.
    pub rows: WindowRows,
}

#[derive(Clone, Debug)]
pub enum CallStep {
    Sort(LexOrdering),
    Call(Box<Call>),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: Function,
    pub field: FieldRef,
    pub argument: Option<PhysicalExprRef>,
    pub filter: Option<PhysicalExprRef>,
    pub ignores_nulls: bool,
    pub partition_by: Vec<PhysicalSortExpr>,
    /// For an aggregate, its own `ORDER BY`. For a window, it is empty unless ties or values matter.
    pub order_by: Vec<PhysicalSortExpr>,
    pub frame: Arc<WindowFrame>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Ranking(Ranking),
    /// `lead`, or `lag` if the offset is negative.
    Shift {
        offset: i64,
        default: ScalarValue,
    },
    /// `first_value` for 1, `last_value` for -1, and otherwise `nth_value`.
    Nth(i64),
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Median,
    /// `percentile_cont`, in ascending order.
    Percentile(f64),
    ArrayAgg,
    /// With this delimiter.
    StringAgg(String),
}

impl CallStep {
    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Call(call) => Some(call),
            Self::Sort(_) => None,
        }
    }
}

impl Calls {
    /// Whether they only total each whole partition, which DataFusion does at the speed of memory.
    pub fn only_total_partitions(&self) -> bool {
        use Function::{Avg, Count, Max, Min, Sum};
        let totals = self.calls().all(|call| {
            let is_whole =
                call.frame.start_bound.is_unbounded() && call.frame.end_bound.is_unbounded();
            is_whole && matches!(call.function, Avg | Count | Max | Min | Sum)
        });
        totals && self.sorts().next().is_none()
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> + Clone {
        self.steps.iter().filter_map(CallStep::call)
    }

    pub fn sorts(&self) -> impl DoubleEndedIterator<Item = &LexOrdering> {
        self.steps.iter().filter_map(|step| match step {
            CallStep::Sort(keys) => Some(keys),
            CallStep::Call(_) => None,
        })
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self.rows, WindowRows::Groups(_))
    }
}

impl Call {
    /// A call with no argument, over a whole partition that is the whole input.
    pub fn new(function: Function, field: FieldRef) -> Self {
        Self {
            function,
            field,
            argument: None,
            filter: None,
            ignores_nulls: false,
            partition_by: vec![],
            order_by: vec![],
            frame: Arc::new(WindowFrame::new(None)),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &PhysicalExprRef> {
        let keys = self.partition_by.iter().chain(&self.order_by);
        (self.argument.iter().chain(&self.filter)).chain(keys.map(|key| &key.expr))
    }
}

impl Function {
    /// Its name in SQL.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Ranking(Ranking::RowNumber) => "row_number",
            Self::Ranking(Ranking::Rank) => "rank",
            Self::Ranking(Ranking::DenseRank) => "dense_rank",
            Self::Ranking(Ranking::PercentRank) => "percent_rank",
            Self::Ranking(Ranking::CumeDist) => "cume_dist",
            Self::Ranking(Ranking::Ntile(_)) => "ntile",
            Self::Shift { offset: ..0, .. } => "lag",
            Self::Shift { .. } => "lead",
            Self::Nth(1) => "first_value",
            Self::Nth(-1) => "last_value",
            Self::Nth(_) => "nth_value",
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::Median => "median",
            Self::Percentile(_) => "percentile_cont",
            Self::ArrayAgg => "array_agg",
            Self::StringAgg(_) => "string_agg",
        }
    }

    /// Its constant argument, if it has one besides a default.
    pub fn parameter(&self) -> Option<ScalarValue> {
        Some(match self {
            &Self::Ranking(Ranking::Ntile(buckets)) => buckets.into(),
            Self::Shift { offset, .. } => offset.saturating_abs().into(),
            &Self::Nth(n) if n.unsigned_abs() != 1 => n.into(),
            &Self::Percentile(fraction) => fraction.into(),
            Self::StringAgg(delimiter) => delimiter.as_str().into(),
            _ => return None,
        })
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let argument = self.argument.iter().map(ToString::to_string);
        let parameter = self.function.parameter().map(|value| value.to_string());
        let arguments = Vec::from_iter(argument.chain(parameter));
        f.write_str(self.function.name())?;
        match arguments.is_empty() {
            true => Ok(()),
            false => write!(f, "({})", arguments.join(", ")),
        }
    }
}
