//! The writes that need DataFusion's own sink.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::config::TableParquetOptions;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::sink::DataSink;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, future};
use tokio::sync::mpsc;

/// Whether the options ask for encryption, or for one row group after another.
pub fn is_needed(options: &TableParquetOptions) -> bool {
    options.crypto.file_encryption.is_some()
        || options.crypto.factory_id.is_some()
        || options.global.content_defined_chunking.enabled
        || !options.global.allow_single_file_parallelism
}

/// Has `sink` fill one file at a time, where it would deal the batches out to several.
pub async fn write(
    sink: &ParquetSink,
    rows: SendableRecordBatchStream,
    context: &TaskContext,
) -> Result<u64> {
    let mut config = context.session_config().clone();
    let options = config.options_mut();
    options.set("datafusion.execution.minimum_parallel_output_files", "1")?;
    let context = TaskContext::default()
        .with_session_config(config)
        .with_runtime(context.runtime_env());
    let context = Arc::new(context);

    // The sink takes an error for the end of its input, and completes the file. So it sees none.
    let (report, mut errors) = mpsc::unbounded_channel();
    let schema = rows.schema();
    let rows = rows.or_else(move |error| {
        report.send(error).ok();
        future::pending()
    });
    let rows = Box::pin(RecordBatchStreamAdapter::new(schema, rows));
    tokio::select! {
        written = sink.write_all(rows, &context) => written,
        Some(error) = errors.recv() => Err(error),
    }
}
