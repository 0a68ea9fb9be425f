//! How `EXPLAIN` shows the operator.

use std::fmt;

use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};

use super::{GpuSortExec, shares_output};
use crate::engine::{Ranking, WindowFunction};
use crate::plan::rewrite::all_columns;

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
        if rewrite.outputs != all_columns(&rewrite.replaced.input().schema()) {
            details.push(("projection", list(&rewrite.outputs)));
        }
        if let Some(window) = &rewrite.window {
            let functions = window.functions.iter().map(|(_, function)| match function {
                WindowFunction::Ranking(ranking) => name(*ranking).into(),
                WindowFunction::Shift { column, offset, .. } => {
                    let name = if *offset < 0 { "lag" } else { "lead" };
                    format!(
                        "{name}({}, {})",
                        rewrite.shifted[*column],
                        offset.unsigned_abs()
                    )
                }
            });
            let partition_by = rewrite.ordering[..window.partition_keys].iter();
            details.push(("partition_by", list(partition_by.map(|key| &key.expr))));
            details.push(("window", list(functions)));
            let keep = |(ranking, bound)| ("keep", format!("[{} <= {bound}]", name(ranking)));
            details.extend(window.keep.map(keep));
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

fn name(ranking: Ranking) -> &'static str {
    match ranking {
        Ranking::RowNumber => "row_number",
        Ranking::Rank => "rank",
        Ranking::DenseRank => "dense_rank",
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    format!("[{}]", items.join(", "))
}
