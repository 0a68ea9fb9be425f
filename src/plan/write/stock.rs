//! The writes that need one of DataFusion's own encoders. We still name and publish their files.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::file_format::csv::CsvSink;
use datafusion::datasource::file_format::json::JsonSink;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::file_format::write::demux::DemuxedStreamReceiver;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use futures::{StreamExt, TryStreamExt, future};
use tokio::sync::{Mutex, mpsc};

use crate::parquet::destination::Destination;
use crate::parquet::footer::holds_floats;
use crate::parquet::format::Format;
use crate::parquet::partitions::escape_value;
use crate::parquet::{notes, stored};

/// `sink`, if it is one of DataFusion's that we know.
pub fn file_sink(sink: &dyn DataSink) -> Option<&dyn FileSink> {
    let parquet = sink.downcast_ref::<ParquetSink>().map(|sink| sink as _);
    parquet
        .or_else(|| sink.downcast_ref::<CsvSink>().map(|sink| sink as _))
        .or_else(|| sink.downcast_ref::<JsonSink>().map(|sink| sink as _))
}

/// Whether the options ask for encryption, or for one row group after another.
pub fn is_needed(options: &TableParquetOptions) -> bool {
    options.crypto.file_encryption.is_some()
        || options.crypto.factory_id.is_some()
        || options.global.content_defined_chunking.enabled
        || !options.global.allow_single_file_parallelism
}

/// Writes with DataFusion's Parquet encoder, in the types that ours would store.
pub async fn write_parquet(
    config: &FileSinkConfig,
    options: &TableParquetOptions,
    keys: &Option<LexOrdering>,
    rows: SendableRecordBatchStream,
    context: &TaskContext,
) -> Result<u64> {
    let (mut config, mut options) = (config.clone(), options.clone());
    // This encoder cannot keep their order.
    config.output_schema = notes::without_categories(&config.output_schema)?.into();
    let format = Format::new(&config, &options, keys)?;
    let mut fields = config.output_schema.fields().to_vec();
    for (&input, field) in format.columns.iter().zip(format.schema.fields()) {
        fields[input] = field.clone();
    }
    let schema = Arc::new(Schema::new_with_metadata(
        fields,
        format.schema.metadata().clone(),
    ));
    config.output_schema = schema.clone();
    // Nor can it leave out only those bounds that hide a NaN.
    let leaves = stored::parquet_schema(&format.schema)?;
    for leaf in leaves.columns().iter().filter(|leaf| holds_floats(leaf)) {
        let column = options.column_specific_options.entry(leaf.path().string());
        column.or_default().statistics_enabled = Some("none".into());
    }
    let sink = ParquetSink::new(config, options)
        .with_sorting_columns(format.properties.sorting_columns().cloned());
    let rows = rows.map({
        let schema = schema.clone();
        move |batch| as_stored(&batch?, &schema)
    });
    let sink = DataSinkExec::new(
        Arc::new(EmptyExec::new(schema.clone())),
        Arc::new(sink),
        None,
    );
    write(
        sink,
        Box::pin(RecordBatchStreamAdapter::new(schema, rows)),
        context,
    )
    .await
}

fn as_stored(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(values, field)| {
        stored::values(values, field).map_err(|error| stored::in_column(field.name(), error))
    });
    Ok(RecordBatch::try_new(
        schema.clone(),
        columns.collect::<Result<_>>()?,
    )?)
}

/// Has the sink of `write` fill one file at a time, where it would deal the batches out to several.
pub async fn write(
    write: DataSinkExec,
    rows: SendableRecordBatchStream,
    context: &TaskContext,
) -> Result<u64> {
    let mut config = context.session_config().clone();
    let options = config.options_mut();
    options.set("datafusion.execution.minimum_parallel_output_files", "1")?;
    let context = TaskContext::default()
        .with_session_config(config)
        .with_runtime(context.runtime_env());

    // The sink takes an error for the end of its input, and completes the file. So it sees none.
    let (report, errors) = mpsc::unbounded_channel();
    let schema = rows.schema();
    let rows = rows.or_else(move |error| {
        report.send(error).ok();
        future::pending()
    });
    let rows = Box::pin(RecordBatchStreamAdapter::new(schema, rows));
    let errors = errors.into();
    DataSink::write_all(&RenamingSink { write, errors }, rows, &Arc::new(context)).await
}

/// Stands between DataFusion's cutting of rows into files and its encoder.
#[derive(Debug)]
struct RenamingSink {
    write: DataSinkExec,
    errors: Mutex<mpsc::UnboundedReceiver<DataFusionError>>,
}

impl RenamingSink {
    fn encoder(&self) -> &dyn FileSink {
        file_sink(self.write.sink()).expect("only a file sink is replaced")
    }

    /// An encryption factory files each key under the path that it is given.
    fn needs_final_paths(&self) -> bool {
        let parquet = self.write.sink().downcast_ref::<ParquetSink>();
        parquet.is_some_and(|sink| sink.parquet_options().crypto.factory_id.is_some())
    }

    /// The partition folders of a path that DataFusion chose.
    fn directory_of(&self, path: &Path) -> Result<Path> {
        let config = self.config();
        let folders = path
            .prefix_match(config.table_paths[0].prefix())
            .into_iter()
            .flatten();
        let folders = folders.take(config.table_partition_cols.len());
        let folders = Vec::from_iter(folders.map(|folder| escape_value(folder.as_ref())));
        Ok(Path::parse(folders.join("/"))?)
    }
}

#[async_trait]
impl FileSink for RenamingSink {
    fn config(&self) -> &FileSinkConfig {
        self.encoder().config()
    }

    async fn spawn_writer_tasks_and_join(
        &self,
        context: &Arc<TaskContext>,
        cutting: SpawnedTask<Result<()>>,
        mut files: DemuxedStreamReceiver,
        store: Arc<dyn ObjectStore>,
    ) -> Result<u64> {
        let mut destination = Destination::open(context, self.config())?;
        let (send, renamed) = mpsc::unbounded_channel();
        let rename = async {
            while let Some((mut path, batches)) = files.recv().await {
                if !self.needs_final_paths() {
                    path = destination.next_file(&self.directory_of(&path)?)?;
                }
                send.send((path, batches)).ok();
            }
            drop(send);
            Ok(())
        };
        let encode = (self.encoder()).spawn_writer_tasks_and_join(context, cutting, renamed, store);
        let mut errors = self.errors.lock().await;
        let written = tokio::select! {
            both = future::try_join(encode, rename) => both.map(|(rows, ())| rows),
            Some(error) = errors.recv() => Err(error),
        };
        match written {
            Ok(_) => destination.publish(|| false).await?,
            Err(_) => destination.discard().await,
        }
        written
    }
}

#[async_trait]
impl DataSink for RenamingSink {
    fn schema(&self) -> &SchemaRef {
        self.config().output_schema()
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        FileSink::write_all(self, rows, context).await
    }
}

impl DisplayAs for RenamingSink {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.encoder().fmt_as(format, f)
    }
}
