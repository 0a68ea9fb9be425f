//! Keeps `COPY` from ignoring what its options and its target ask for.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, config_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::{file_type_to_format, format_as_file_type};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;

use super::format::{FileName, FormatFactory, FormatKind};
use super::{lineage, listing};

const KEEP_PARTITION_COLUMNS: &str = "execution.keep_partition_by_columns";

/// Refuses the options that DataFusion would drop, writes `o.csv.gz` compressed, and tells the
/// format where the columns come from.
#[derive(Debug)]
pub struct CopyOptionsRule;

impl AnalyzerRule for CopyOptionsRule {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_down(|node| {
            let LogicalPlan::Copy(mut copy) = node else {
                return Ok(Transformed::no(node));
            };
            let mut options = copy.options.keys();
            let is_dropped =
                |key: &&String| key.starts_with("execution.") && *key != KEEP_PARTITION_COLUMNS;
            if let Some(option) = options.find(is_dropped) {
                return config_err!(
                    "COPY has no option '{option}'. Its one execution option is \
                     '{KEEP_PARTITION_COLUMNS}', and SET changes the others"
                );
            }
            let kind = FormatKind::of(&copy.file_type.get_ext());
            let is_text = matches!(
                kind,
                Some(FormatKind::Csv | FormatKind::Tsv | FormatKind::Json)
            );
            if let Some(codec) = FileName::compression_of(&copy.output_url).filter(|_| is_text) {
                let option = copy.options.entry("format.compression".into());
                option.or_insert_with(|| codec.to_string());
            }
            copy.output_url = listing::literally(&copy.output_url)?;
            let format = file_type_to_format(&copy.file_type).ok();
            if let Some(ours) = format
                .as_ref()
                .and_then(|it| it.downcast_ref::<FormatFactory>())
            {
                let format = ours.clone().copying(lineage::origins(&copy.input));
                copy.file_type = format_as_file_type(Arc::new(format));
            }
            Ok(Transformed::yes(LogicalPlan::Copy(copy)))
        })
        .data()
    }

    fn name(&self) -> &str {
        "copy_options"
    }
}
