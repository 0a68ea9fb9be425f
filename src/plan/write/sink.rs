//! The sink. It sets up one write, which leaves either all of its files or none.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlanProperties};
use tokio::sync::oneshot;

use super::{builtin, order};
use crate::parquet::budget::Budget;
use crate::parquet::destination::Destination;
use crate::parquet::encoder::Encoder;
use crate::parquet::file_tasks::FileTasks;
use crate::parquet::format::WriteFormat;
use crate::parquet::joined;
use crate::parquet::partitions::Partitioner;
use crate::parquet::router::Router;
use crate::plan::Plan;
#[cfg(feature = "proto")]
use crate::plan::proto;

#[derive(Clone, Debug)]
pub struct SortedSink {
    original: DataSinkExec,
    config: FileSinkConfig,
    /// `None` if the keys are not among the columns.
    keys: Option<LexOrdering>,
    checks_order: bool,
    metrics: ExecutionPlanMetricsSet,
}

impl SortedSink {
    /// `None` unless `original` writes Parquet, CSV or JSON, and [`Self::new`] takes it.
    pub fn in_place_of(original: &DataSinkExec) -> Option<Self> {
        Self::new(
            original,
            builtin::file_sink(original.sink())?.config().clone(),
        )
    }

    /// For a sink of those formats or Arrow's. The schema of `config` may have notes.
    ///
    /// `None` for no columns, or for rows that never end.
    pub fn new(original: &DataSinkExec, config: FileSinkConfig) -> Option<Self> {
        let has_columns = !config.output_schema().fields().is_empty();
        (has_columns && !original.input().boundedness().is_unbounded()).then(|| Self {
            original: original.clone(),
            config,
            keys: original.sort_order().clone().map(Into::into),
            checks_order: true,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// The plan that writes `input` to this sink.
    pub fn over(mut self, input: &Plan) -> Plan {
        self.checks_order = !order::is_made_by_sort(input);
        let order = self.original.sort_order().clone();
        Arc::new(DataSinkExec::new(input.clone(), Arc::new(self), order))
    }

    fn parquet_options(&self) -> Option<&TableParquetOptions> {
        let parquet = self.original.sink().downcast_ref();
        parquet.map(ParquetSink::parquet_options)
    }

    async fn write_parquet(
        &self,
        format: Arc<WriteFormat>,
        rows: SendableRecordBatchStream,
        context: &TaskContext,
    ) -> Result<u64> {
        let budget = Budget::new(context, &self.config);
        let split = Partitioner::new(&self.config)?.split_all(rows, &budget);
        let time = MetricBuilder::new(&self.metrics).elapsed_compute(0);
        let encoder = Encoder::new(format.clone(), budget.threads, time)?;
        let destination = Destination::open(context, &self.config)?;
        let max_file_rows = destination.max_file_rows;
        let mut files = FileTasks::new(destination, format.clone(), &budget);
        let keys = self.keys.clone();

        // A task of its own outlives a cancelled query, to remove what has been written.
        let (mut query, _is_wanted) = oneshot::channel::<()>();
        let write = tokio::spawn(async move {
            let router = Router::new(&format, keys, max_file_rows, &budget, encoder, &mut files);
            let routed = tokio::select! {
                routed = router.run(split) => routed,
                () = query.closed() => exec_err!("the write was cancelled"),
            };
            files
                .publish_or_discard(routed, move || query.is_closed())
                .await
        });
        let written = joined(write.await)?;
        let counter = |name| MetricBuilder::new(&self.metrics).global_counter(name);
        counter("rows_written").add(written.rows);
        counter("bytes_written").add(written.bytes);
        Ok(written.rows as u64)
    }
}

#[async_trait]
impl DataSink for SortedSink {
    fn schema(&self) -> &SchemaRef {
        self.config.output_schema()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    async fn write_all(
        &self,
        mut rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let Some(options) = self.parquet_options() else {
            return builtin::write(&self.config, self.original.sink(), rows, context).await;
        };
        if let Some(keys) = self.keys.as_ref().filter(|_| self.checks_order) {
            rows = order::checked(rows, keys);
        }
        match builtin::is_needed(options) {
            true => builtin::write_parquet(&self.config, options, &self.keys, rows, context).await,
            false => {
                let format = WriteFormat::new(&self.config, options, &self.keys)?;
                self.write_parquet(Arc::new(format), rows, context).await
            }
        }
    }

    #[cfg(feature = "proto")]
    fn try_to_proto(
        &self,
        write: &DataSinkExec,
        encoder: &proto::Encoder,
    ) -> Result<Option<proto::Node>> {
        self.original.sink().try_to_proto(write, encoder)
    }
}

impl DisplayAs for SortedSink {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match self.parquet_options() {
            Some(_) => f.write_str("SortedParquetSink"),
            None => self.original.sink().fmt_as(format, f),
        }
    }
}
