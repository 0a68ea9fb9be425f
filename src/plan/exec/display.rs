//! How `EXPLAIN` shows the operator.

use std::fmt;

use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};

use super::{GpuSortExec, shares_output};
use crate::engine::WindowRows;
use crate::plan::rewrite::{CallStep, Calls, all_columns};

impl DisplayAs for GpuSortExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let details = self.details().into_iter();
        let details: Vec<_> = details
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "{}", details.join("\n")),
            _ => write!(f, "{}: {}", self.name(), details.join(", ")),
        }
    }
}

impl GpuSortExec {
    fn details(&self) -> Vec<(&'static str, String)> {
        let rewrite = &self.state.rewrite;
        let mut details = vec![("expr", list(rewrite.ordering.iter()))];
        details.extend(rewrite.fetch.map(|fetch| ("fetch", fetch.to_string())));
        let input = all_columns(&rewrite.replaced.input().schema());
        let passed = self.state.spec.output_columns;
        let is_whole = match &self.state.finisher {
            Some(finisher) => {
                passed == input.len() && finisher.outputs == all_columns(&finisher.finished)
            }
            None => rewrite.outputs == input,
        };
        if !is_whole {
            details.push(("projection", list(&rewrite.outputs)));
        }
        if let Some(calls) = &rewrite.calls {
            describe_calls(calls, &rewrite.ordering, &mut details);
        }
        let partitions = match (
            rewrite.replaced.mixes_partitions(),
            shares_output(&rewrite.replaced),
        ) {
            (false, _) => "preserved",
            (true, false) => "merged",
            (true, true) => "dealt",
        };
        details.push(("partitions", partitions.into()));
        details.push(("device", list(self.devices_used())));
        let reasons = self.cpu_reasons();
        details.push(("fallback", list(&reasons)));
        details.push((
            "remedy",
            list(reasons.iter().filter_map(|reason| reason.remedy())),
        ));
        details.retain(|(_, value)| value != "[]");
        details
    }
}

fn describe_calls(
    calls: &Calls,
    first_sort: &LexOrdering,
    details: &mut Vec<(&'static str, String)>,
) {
    let exprs = |keys: &[PhysicalSortExpr]| list(keys.iter().map(|key| &key.expr));
    if let WindowRows::Groups(keys) = calls.rows {
        details.push(("group_by", exprs(&first_sort[..keys])));
    }
    let are_together = |a: &CallStep, b: &CallStep| matches!((a, b), (CallStep::Call(a), CallStep::Call(b)) if a.partition_by == b.partition_by);
    for steps in calls.steps.chunk_by(are_together) {
        let functions = steps.iter().filter_map(CallStep::call);
        match &steps[0] {
            CallStep::Sort(keys) => details.push(("then_sort", list(keys.iter()))),
            CallStep::Call(_) if calls.is_aggregate() => {
                details.push(("aggregate", list(functions)))
            }
            CallStep::Call(first) => {
                details.push(("partition_by", exprs(&first.partition_by)));
                details.push(("window", list(functions)));
            }
        }
    }
    match calls.rows {
        WindowRows::First(rows) => details.push(("fetch", rows.to_string())),
        WindowRows::TopRanks { function, max_rank } => {
            let ranking = calls.calls().nth(function);
            details.push((
                "keep",
                list(ranking.map(|call| format!("{call} <= {max_rank}"))),
            ));
        }
        WindowRows::All | WindowRows::Groups(_) => {}
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    format!("[{}]", items.join(", "))
}
