//! Finds the columns of a result whose values come unchanged from a source table.
//!
//! Only those may keep their metadata, since other tools trust it. Polars reads a value that is not
//! in its `Enum` as null, and pandas turns any integer into a period if the column's metadata says
//! so.

use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, TableScan};

use super::format::description_of;
use super::origin::{Origin, of_columns};

/// Functions whose every result is a value of their first argument, with how many they may take.
const SELECTING_FUNCTIONS: [(&str, usize); 7] = [
    ("first_value", 1),
    ("last_value", 1),
    ("nth_value", 2),
    ("lag", 2),
    ("lead", 2),
    ("min", 1),
    ("max", 1),
];

/// One for each column of `plan`.
pub fn origins(plan: &LogicalPlan) -> Vec<Origin> {
    if let LogicalPlan::TableScan(scan) = plan {
        return of_columns(plan.schema().as_arrow(), &description(scan));
    }
    let inputs = plan.inputs().into_iter();
    let inputs = Vec::from_iter(inputs.map(|plan| Input {
        origins: origins(plan),
        plan,
    }));
    let origin = |(index, (table, field)): (usize, (_, &FieldRef))| {
        if let Some(expr) = expression(plan, index) {
            return inputs[0].origin_of(expr, field);
        }
        match plan {
            LogicalPlan::SubqueryAlias(_) => inputs[0].origins[index].clone(),
            LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) => of_union(&inputs, index),
            _ => {
                let mut same = inputs.iter().filter_map(|input| {
                    let schema = input.plan.schema();
                    Some(&input.origins[schema.index_of_column_by_name(table, field.name())?])
                });
                same.next().cloned().unwrap_or(Origin::Computed)
            }
        }
    };
    plan.schema().iter().enumerate().map(origin).collect()
}

fn description(scan: &TableScan) -> SchemaRef {
    let of_files = || {
        let table = source_as_provider(&scan.source).ok()?;
        description_of(&table.downcast_ref::<ListingTable>()?.options().format)
    };
    of_files().unwrap_or_else(|| scan.source.schema())
}

/// What `plan` computes for one of its columns.
fn expression(plan: &LogicalPlan, column: usize) -> Option<&Expr> {
    // These follow the columns of the input or of the groups.
    let last = |exprs: &[Expr]| (column + exprs.len()).checked_sub(plan.schema().fields().len());
    match plan {
        LogicalPlan::Projection(projection) => projection.expr.get(column),
        LogicalPlan::Distinct(Distinct::On(distinct)) => distinct.select_expr.get(column),
        LogicalPlan::Window(window) => window.window_expr.get(last(&window.window_expr)?),
        LogicalPlan::Aggregate(groups) => groups.aggr_expr.get(last(&groups.aggr_expr)?),
        _ => None,
    }
}

fn of_union(inputs: &[Input], column: usize) -> Origin {
    let first = &inputs[0];
    let is_alike = |input: &Input| {
        let (field, model) = (input.field(column), first.field(column));
        input.origins[column] != Origin::Mixed
            && (field.metadata(), field.data_type()) == (model.metadata(), model.data_type())
    };
    if !inputs.iter().all(is_alike) {
        return Origin::Mixed;
    }
    let origins = inputs.iter().map(|input| input.origins[column].clone());
    let common = origins.reduce(|a, b| match (&a, &b) {
        _ if a == b => a,
        // The field's metadata is true of both inputs, but neither table's is.
        (Origin::Source { field, .. }, Origin::Source { field: other, .. })
            if field.metadata() == other.metadata() =>
        {
            Origin::Source {
                field: field.clone(),
                table: Schema::empty().into(),
            }
        }
        _ => Origin::Computed,
    });
    common.unwrap_or(Origin::Computed)
}

struct Input<'a> {
    plan: &'a LogicalPlan,
    origins: Vec<Origin>,
}

impl Input<'_> {
    /// Under a union, a projection's schema is the union's, so this asks the expression.
    fn field(&self, column: usize) -> FieldRef {
        let own = expression(self.plan, column)
            .and_then(|expr| expr.to_field(self.plan.inputs()[0].schema()).ok());
        own.map_or_else(
            || self.plan.schema().field(column).clone(),
            |(_, field)| field,
        )
    }

    fn origin_of(&self, expr: &Expr, result: &Field) -> Origin {
        let schema = self.plan.schema();
        let picks = |name: &str, arguments: &[Expr]| {
            let mut functions = SELECTING_FUNCTIONS.iter();
            functions.any(|&(known, max_arguments)| {
                known == name && (1..=max_arguments).contains(&arguments.len())
            })
        };
        let is_row_number = |expr: &Expr| {
            Ok(matches!(expr, Expr::ScalarFunction(call) if call.name() == "file_row_index"))
        };
        match expr {
            Expr::Alias(alias) => self.origin_of(&alias.expr, result),
            Expr::Column(column) => match schema.maybe_index_of_column(column) {
                Some(index) => self.origins[index].clone(),
                None => Origin::Computed,
            },
            Expr::WindowFunction(call) if picks(call.fun.name(), &call.params.args) => {
                self.origin_of(&call.params.args[0], result)
            }
            Expr::AggregateFunction(call) if picks(call.func.name(), &call.params.args) => {
                self.origin_of(&call.params.args[0], result)
            }
            // The labels of a range index.
            _ if expr.exists(is_row_number).unwrap_or(false) => match self.origins.first() {
                Some(Origin::Source { table, .. }) => {
                    of_columns(&Schema::new(vec![result.clone()]), table).remove(0)
                }
                _ => Origin::Computed,
            },
            _ => {
                let columns = expr.column_refs().into_iter();
                let mut arguments =
                    columns.filter_map(|it| Some(schema.field(schema.maybe_index_of_column(it)?)));
                let inherits = !result.metadata().is_empty()
                    && arguments.any(|argument| argument.metadata() == result.metadata());
                match inherits {
                    true => Origin::Mixed,
                    false => Origin::Computed,
                }
            }
        }
    }
}
