//! The sink, which hands its rows to our Parquet writer or to one of DataFusion's encoders.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::config::TableParquetOptions;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlanProperties};

use super::{builtin, order};
use crate::parquet::cancel::outliving_caller;
use crate::parquet::format::WriteFormat;
use crate::parquet::partitions::Partitioner;
use crate::parquet::write::ParquetWrite;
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
        format: WriteFormat,
        rows: SendableRecordBatchStream,
        context: &TaskContext,
    ) -> Result<u64> {
        let partitioner = Partitioner::new(&self.config)?;
        let mut write = ParquetWrite::new(
            &self.config,
            context,
            format,
            partitioner,
            self.keys.clone(),
        )?;
        write.encode_time = MetricBuilder::new(&self.metrics).elapsed_compute(0);
        let written = outliving_caller(|cancellation| write.run(rows, cancellation)).await?;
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
                self.write_parquet(format, rows, context).await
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
