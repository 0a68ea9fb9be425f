//! The sink: sets up one write, and sees that it ends whole or not at all.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::DataSink;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use tokio::sync::oneshot;

use super::budget::Budget;
use super::encoder::Encoder;
use super::format::Format;
use super::output::Output;
use super::partitions::Partitioner;
use super::router::Router;
use super::{joined, stock};

#[derive(Debug)]
pub struct SortedParquetSink {
    config: FileSinkConfig,
    options: TableParquetOptions,
    /// `None` if the keys are not among the columns.
    keys: Option<LexOrdering>,
    metrics: ExecutionPlanMetricsSet,
}

impl SortedParquetSink {
    pub fn new(stock: &ParquetSink, keys: Option<LexOrdering>) -> Self {
        Self {
            config: stock.config().clone(),
            options: stock.parquet_options().clone(),
            keys,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

#[async_trait]
impl DataSink for SortedParquetSink {
    fn schema(&self) -> &SchemaRef {
        self.config.output_schema()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let format = Arc::new(Format::new(&self.config, &self.options, &self.keys)?);
        if stock::is_needed(&self.options) {
            let sink = ParquetSink::new(self.config.clone(), self.options.clone())
                .with_sorting_columns(format.properties.sorting_columns().cloned());
            return stock::write(&sink, rows, context).await;
        }
        // Before the first row is asked for, since the sort takes all of the pool that is left.
        let budget = Budget::reserve(context, &self.config)?;
        let pieces = Partitioner::new(&self.config)?.split_all(rows, &budget);
        let time = MetricBuilder::new(&self.metrics).elapsed_compute(0);
        let encoder = Encoder::new(format.clone(), budget.threads, time)?;
        let mut output = Output::new(context, &self.config, format.clone(), &budget)?;
        let keys = self.keys.clone();

        // A task of its own outlives a cancelled query, to remove what has been written.
        let (_wanted, cancelled) = oneshot::channel::<()>();
        let write = tokio::spawn(async move {
            let router = Router::new(&format, keys, &budget, encoder, &mut output);
            let routed = tokio::select! {
                routed = router.run(pieces) => routed,
                _ = cancelled => exec_err!("the write was cancelled"),
            };
            output.conclude(routed).await
        });
        let written = joined(write.await)?;
        let counter = |name| MetricBuilder::new(&self.metrics).global_counter(name);
        counter("rows_written").add(written.rows);
        counter("bytes_written").add(written.bytes);
        Ok(written.rows as u64)
    }
}

impl DisplayAs for SortedParquetSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("SortedParquetSink")
    }
}
