//! Turns [`Calls`] into the engine's window, and into the host's steps before and after it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, not_impl_datafusion_err, not_impl_err};
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};

use super::call::{Call, CallStep, Calls, Function};
use super::engine_columns::{EngineColumns, all_columns, column_index};
use super::finish::{Finish, Finisher};
use super::range_target::RangeTarget;
use crate::columns::holds_type;
use crate::engine::{FrameBound, FunctionKind, SortKey, Step, Window, WindowFunction, WindowRows};

pub struct Lowered {
    pub columns: EngineColumns,
    pub window: Window,
    pub finisher: Finisher,
}

/// `outputs` are the columns of `schema`, in terms of the `input` and the calls.
pub fn lower(
    calls: &Calls,
    first_sort: &LexOrdering,
    input: SchemaRef,
    (outputs, schema): (&[PhysicalExprRef], SchemaRef),
) -> Result<Lowered> {
    let width = input.fields().len();
    let is_input = |expr: &&PhysicalExprRef| reads_only(expr, width);
    let passed = match calls.is_aggregate() {
        true => outputs.iter().filter(is_input).cloned().collect(),
        false => input_columns(outputs, width),
    };
    let passed_fields = passed.iter().map(|expr| expr.return_field(&input));
    let passed_fields: Vec<_> = passed_fields.collect::<Result<_>>()?;

    let sort_keys = [first_sort].into_iter().chain(calls.sorts()).flatten();
    let read = (sort_keys.map(|key| &key.expr)).chain(calls.calls().flat_map(Call::expressions));
    let read = Vec::from_iter(read.filter(is_input).cloned());
    let mut columns =
        EngineColumns::new(input, &Schema::new(passed_fields.clone()), &passed, &read)?;
    for call in calls.calls() {
        for bound in [&call.frame.start_bound, &call.frame.end_bound] {
            if let Some(target) = range_target(call, bound, &columns)? {
                columns.add_range_target(target)?;
            }
        }
    }

    let mut lowering = Lowering {
        columns: &columns,
        input_width: width,
        steps: vec![],
        functions: 0,
        calls: vec![],
    };
    for step in &calls.steps {
        match step {
            CallStep::Sort(keys) => lowering.steps.push(Step::Sort(lowering.keys(keys)?)),
            CallStep::Call(call) => lowering.add(call)?,
        }
    }
    let rows = match calls.rows {
        WindowRows::TopRanks { function, max_rank } => WindowRows::TopRanks {
            function: lowering.calls[function].first_function,
            max_rank,
        },
        other => other,
    };

    let results = calls.calls().map(|call| call.field.clone());
    let finished = Arc::new(Schema::new(Vec::from_iter(
        passed_fields.into_iter().chain(results),
    )));
    let outputs = outputs
        .iter()
        .map(|expr| over_finished(expr, &passed, width, &finished));
    let finisher = Finisher {
        calls: lowering.calls.into_iter().map(|call| call.finish).collect(),
        outputs: outputs.collect::<Result<_>>()?,
        finished,
        schema,
    };
    let steps = lowering.steps;
    Ok(Lowered {
        columns,
        window: Window { steps, rows },
        finisher,
    })
}

/// Whether `expr` reads only columns below `width`.
pub fn reads_only(expr: &PhysicalExprRef, width: usize) -> bool {
    collect_columns(expr)
        .iter()
        .all(|column| column.index() < width)
}

/// The columns below `width` that `exprs` read.
pub fn input_columns(exprs: &[PhysicalExprRef], width: usize) -> Vec<PhysicalExprRef> {
    let columns = exprs.iter().flat_map(collect_columns);
    let columns = BTreeMap::from_iter(columns.map(|column| (column.index(), column)));
    (columns
        .range(..width)
        .map(|(_, column)| Arc::new(column.clone()) as _))
    .collect()
}

/// `expr`, which reads the input and the calls, in terms of what is `passed` and the calls.
fn over_finished(
    expr: &PhysicalExprRef,
    passed: &[PhysicalExprRef],
    input_width: usize,
    finished: &Schema,
) -> Result<PhysicalExprRef> {
    let replace = |expr: PhysicalExprRef| {
        let index = column_index(&expr);
        let is_same = |other: &PhysicalExprRef| {
            other.eq(&expr) || (index.is_some() && column_index(other) == index)
        };
        let result = || Some(passed.len() + index?.checked_sub(input_width)?);
        Ok(match passed.iter().position(is_same).or_else(result) {
            Some(at) => Transformed::new(
                Arc::new(Column::new(finished.field(at).name(), at)) as _,
                true,
                TreeNodeRecursion::Jump,
            ),
            None => Transformed::no(expr),
        })
    };
    expr.clone().transform_down(replace).data()
}

/// `None` unless the bound is an offset in a `RANGE` frame.
fn range_target(
    call: &Call,
    bound: &WindowFrameBound,
    columns: &EngineColumns,
) -> Result<Option<RangeTarget>> {
    let (offset, precedes) = match bound {
        _ if call.frame.units != WindowFrameUnits::Range || bound.is_unbounded() => {
            return Ok(None);
        }
        WindowFrameBound::CurrentRow => return Ok(None),
        WindowFrameBound::Preceding(offset) => (offset, true),
        WindowFrameBound::Following(offset) => (offset, false),
    };
    let [key] = &call.order_by[..] else {
        return not_impl_err!("a RANGE frame without one key");
    };
    let position = columns.position_of(&key.expr);
    Ok(Some(RangeTarget {
        key: position.ok_or_else(|| not_impl_datafusion_err!("a RANGE frame over a result"))?,
        offset: offset.clone(),
        adds: precedes == key.options.descending,
    }))
}

struct LoweredCall {
    /// Among the engine's functions.
    first_function: usize,
    finish: Finish,
}

struct Lowering<'a> {
    columns: &'a EngineColumns,
    input_width: usize,
    steps: Vec<Step>,
    functions: usize,
    calls: Vec<LoweredCall>,
}

impl Lowering<'_> {
    fn column(&self, expr: &PhysicalExprRef) -> Result<usize> {
        let result = || {
            let call = self
                .calls
                .get(column_index(expr)?.checked_sub(self.input_width)?)?;
            let first_result = self.columns.schema().fields().len();
            matches!(call.finish, Finish::AsItIs).then_some(first_result + call.first_function)
        };
        (self.columns.position_of(expr).or_else(result))
            .ok_or_else(|| not_impl_datafusion_err!("{expr} needs the host between two steps"))
    }

    fn keys(&self, keys: &[PhysicalSortExpr]) -> Result<Vec<SortKey>> {
        let key = |key: &PhysicalSortExpr| {
            let (column, options) = (self.column(&key.expr)?, key.options);
            Ok(SortKey { column, options })
        };
        keys.iter().map(key).collect()
    }

    fn bound(&self, call: &Call, bound: &WindowFrameBound) -> Result<FrameBound> {
        let precedes = matches!(bound, WindowFrameBound::Preceding(_));
        if let Some(target) = range_target(call, bound, self.columns)? {
            return Ok(FrameBound::Value {
                column: self.columns.position_of_target(&target),
                precedes,
                may_be_unordered: target.may_be_unordered(),
            });
        }
        let offset = match bound {
            _ if bound.is_unbounded() => return Ok(FrameBound::Unbounded),
            WindowFrameBound::CurrentRow => 0,
            &WindowFrameBound::Preceding(ScalarValue::UInt64(Some(n))) => {
                0i64.saturating_sub_unsigned(n)
            }
            &WindowFrameBound::Following(ScalarValue::UInt64(Some(n))) => {
                0i64.saturating_add_unsigned(n)
            }
            _ => return not_impl_err!("the frame bound {bound}"),
        };
        Ok(match call.frame.units {
            WindowFrameUnits::Rows => FrameBound::Rows(offset),
            _ => FrameBound::Peers(offset),
        })
    }

    fn add(&mut self, call: &Call) -> Result<()> {
        let column = |expr: &Option<_>| expr.as_ref().map(|expr| self.column(expr)).transpose();
        let mut base = WindowFunction {
            field: call.field.clone(),
            kind: FunctionKind::Count,
            argument: column(&call.argument)?,
            skips_nulls: call.ignores_nulls,
            filter: column(&call.filter)?,
            partition_by: self.keys(&call.partition_by)?,
            order_by: self.keys(&call.order_by)?,
            frame: [
                self.bound(call, &call.frame.start_bound)?,
                self.bound(call, &call.frame.end_bound)?,
            ],
        };
        let (finish, functions) = self.functions_for(call, &mut base)?;
        self.calls.push(LoweredCall {
            first_function: self.functions,
            finish,
        });
        for (kind, field) in functions {
            let function = WindowFunction {
                kind,
                field,
                ..base.clone()
            };
            self.steps.push(Step::Function(function.into()));
            self.functions += 1;
        }
        Ok(())
    }

    /// What the engine computes for a call, with the field of each result. It may adjust `base`.
    fn functions_for(
        &self,
        call: &Call,
        base: &mut WindowFunction,
    ) -> Result<(Finish, Vec<(FunctionKind, FieldRef)>)> {
        let part = |data_type| Arc::new(Field::new(call.field.name(), data_type, true));
        let whole = |kind| (Finish::AsItIs, vec![(kind, call.field.clone())]);
        let count = (FunctionKind::Count, part(DataType::Int64));
        let neighbours = |fraction| {
            let quantile = |rounds_up| FunctionKind::Quantile {
                fraction,
                rounds_up,
            };
            [false, true]
                .map(|rounds_up| (quantile(rounds_up), part(call.field.data_type().clone())))
        };
        let argument = || {
            let pushed = base
                .argument
                .and_then(|at| self.columns.schema().fields().get(at));
            pushed
                .cloned()
                .ok_or_else(|| not_impl_datafusion_err!("{call} of a result"))
        };
        Ok(match &call.function {
            &Function::Ranking(ranking) => whole(FunctionKind::Ranking(ranking)),
            &Function::Nth(n) => whole(FunctionKind::Nth { n, default: None }),
            // The nth of the rows before or after this one.
            Function::Shift { offset, default } => {
                use FrameBound::{Rows, Unbounded};
                let n;
                (n, base.frame) = match *offset {
                    ..0 => (*offset, [Unbounded, Rows(-1)]),
                    0 => (1, [Rows(0), Rows(0)]),
                    1.. => (*offset, [Rows(1), Unbounded]),
                };
                let default = (!default.is_null())
                    .then(|| default.to_array())
                    .transpose()?;
                whole(FunctionKind::Nth { n, default })
            }
            Function::Count => whole(FunctionKind::Count),
            Function::Sum => whole(FunctionKind::Sum),
            // DataFusion's have their own order for the nulls inside a value.
            Function::Min | Function::Max
                if holds_type(call.field.data_type(), |of| of.is_nested()) =>
            {
                return not_impl_err!("{call} of nested values");
            }
            Function::Min => whole(FunctionKind::Min),
            Function::Max => whole(FunctionKind::Max),
            Function::Avg if *call.field.data_type() == DataType::Float64 => {
                whole(FunctionKind::Mean)
            }
            Function::Avg => {
                let schema = Arc::new(Schema::new([argument()?]));
                let avg = AggregateExprBuilder::new(avg_udaf(), all_columns(&schema));
                let avg = avg.schema(schema).alias("avg").build()?;
                let sum = (
                    FunctionKind::Sum,
                    part(avg.state_fields()?[1].data_type().clone()),
                );
                (Finish::Average(avg.into()), vec![count, sum])
            }
            Function::Median | Function::Percentile(_) if !call.field.data_type().is_numeric() => {
                return not_impl_err!("{call} of no number");
            }
            Function::Median => (Finish::Median, neighbours(0.5).into()),
            &Function::Percentile(fraction) => (
                Finish::Percentile(fraction),
                [&neighbours(fraction)[..], &[count]].concat(),
            ),
            Function::ArrayAgg => whole(FunctionKind::List),
            Function::StringAgg(delimiter) => {
                let lists = DataType::new_list(argument()?.data_type().clone(), true);
                (
                    Finish::Joined(delimiter.clone()),
                    vec![(FunctionKind::List, part(lists))],
                )
            }
        })
    }
}
