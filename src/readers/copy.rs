//! Keeps `COPY` from ignoring what its options and its target ask for.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, config_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::{file_type_to_format, format_as_file_type};
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::logical_expr::LogicalPlan;
use datafusion::object_store::ObjectStoreExt;
use datafusion::optimizer::AnalyzerRule;
use futures::{TryStreamExt, future};

use super::format::{FileName, FormatFactory, Kind};
use super::lineage;
use super::listing::{self, is_hidden};
use crate::parquet::destination::is_one_file;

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
            let kind = Kind::of(&copy.file_type.get_ext());
            let is_text = matches!(kind, Some(Kind::Csv | Kind::Tsv | Kind::Json));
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

/// Refuses a sorted `COPY` to a directory that has data. Run twice, it would store every row twice.
pub async fn check_directory_is_new(session: &dyn Session, config: &FileSinkConfig) -> Result<()> {
    // An INSERT has no such URL.
    if config.original_url.is_empty() || is_one_file(config) {
        return Ok(());
    }
    let (target, url) = (&config.table_paths[0], &config.original_url);
    let store = session.runtime_env().object_store(target)?;
    let mut data = store.list(Some(target.prefix())).try_filter(|file| {
        let path = &file.location;
        future::ready(path.as_ref().ends_with(&config.file_extension) && !is_hidden(target, path))
    });
    match data.try_next().await? {
        None => Ok(()),
        Some(file) => plan_err!(
            "'{url}' already holds data, such as {}. To append, CREATE EXTERNAL TABLE there and \
             INSERT INTO it. To replace the data, COPY to a new directory and remove this one",
            file.location.filename().unwrap_or_default()
        ),
    }
}

/// Refuses to replace a file with one of no columns, which is what `COPY (FROM t)` writes.
pub async fn check_file_is_new(session: &dyn Session, config: &FileSinkConfig) -> Result<()> {
    let target = &config.table_paths[0];
    let store = session.runtime_env().object_store(target)?;
    match store.head(target.prefix()).await {
        Ok(_) => {
            plan_err!("the query has no columns, and would empty a file. Start it with SELECT *")
        }
        Err(_) => Ok(()),
    }
}
