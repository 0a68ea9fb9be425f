//! The writes that need one of DataFusion's own encoders. We still name and publish their files.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use arrow::ipc::{CompressionType, MetadataVersion};
use datafusion::common::Result;
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::file_format::csv::CsvSink;
use datafusion::datasource::file_format::json::JsonSink;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::file_format::write::demux::DemuxedStreamReceiver;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::DataSink;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, future};
use tokio::sync::mpsc;

use crate::parquet::budget::{Budget, UploadLimits};
use crate::parquet::destination::Destination;
use crate::parquet::footer::holds_floats;
use crate::parquet::format::{WriteFormat, stored_columns};
use crate::parquet::partitions::Partitioner;
use crate::parquet::upload::Upload;
use crate::parquet::{joined, notes, stored};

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
    context: &Arc<TaskContext>,
) -> Result<u64> {
    let (mut config, mut options) = (config.clone(), options.clone());
    // DataFusion's encoder cannot keep the order of categories.
    config.output_schema = notes::without_categories(&config.output_schema)?.into();
    let format = WriteFormat::new(&config, &options, keys)?;
    let mut fields = config.output_schema.fields().to_vec();
    let plain = stored::without_views(&format.schema)?;
    for (&input, field) in format.columns.iter().zip(plain.fields()) {
        fields[input] = field.clone();
    }
    let schema = Arc::new(Schema::new_with_metadata(
        fields,
        format.schema.metadata().clone(),
    ));
    config.output_schema = schema.clone();
    // It cannot drop just the bounds of chunks that have a NaN, so floats get no statistics.
    let leaves = stored::parquet_schema(&format.schema)?;
    for leaf in leaves.columns().iter().filter(|leaf| holds_floats(leaf)) {
        let column = options.column_specific_options.entry(leaf.path().string());
        column.or_default().statistics_enabled = Some("none".into());
    }
    let sink = ParquetSink::new(config.clone(), options)
        .with_sorting_columns(format.properties.sorting_columns().cloned());
    let rows = rows.map({
        let schema = schema.clone();
        move |batch| as_stored(&batch?, &schema)
    });
    let rows = Box::pin(RecordBatchStreamAdapter::new(schema, rows));
    write(&config, &sink, rows, context).await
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

/// Splits `rows` into files, one after another in each directory, and has `sink` encode them.
///
/// DataFusion's own splitting is not used: it spreads batches over several files at once, puts a
/// null in the partition of some value, and completes its files after an error.
pub async fn write(
    config: &FileSinkConfig,
    sink: &dyn DataSink,
    rows: SendableRecordBatchStream,
    context: &Arc<TaskContext>,
) -> Result<u64> {
    let columns = stored_columns(config)?;
    let schema = Arc::new(config.output_schema().project(&columns)?);
    let budget = Budget::new(context, config);
    let mut split = Partitioner::new(config)?.split_all(rows, false, &budget);
    let mut destination = Destination::open(context, config)?;
    // An encryption factory files each key under the path that it is given.
    let parquet = sink.downcast_ref::<ParquetSink>();
    if parquet.is_some_and(|sink| sink.parquet_options().crypto.factory_id.is_some()) {
        destination.skip_staging();
    }
    let store = destination.store.clone();

    let (send_file, files) = mpsc::unbounded_channel();
    // A file is completed when its sender drops, so the senders must outlive a failure.
    let mut open = HashMap::new();
    let cut = async {
        let (send_file, full) = (send_file, destination.max_file_rows);
        let is_one_file = destination.is_one_file;
        let mut start = |directory: &Path| -> Result<_> {
            let (send, batches) = mpsc::channel(2);
            send_file
                .send((destination.next_file(directory)?, batches))
                .ok();
            Ok((send, 0))
        };
        while let Some((directory, batch)) = split.try_next().await? {
            if open.get(&directory).is_none_or(|&(_, rows)| rows >= full) {
                open.insert(directory.clone(), start(&directory)?);
            }
            let (send, rows) = open.get_mut(&directory).expect("it has been opened");
            *rows += batch.num_rows();
            // The encoder has failed, and will say why.
            if send.send(batch.project(&columns)?).await.is_err() {
                break;
            }
        }
        if open.is_empty() && is_one_file {
            let (send, _) = start(&Path::default())?;
            send.send(RecordBatch::new_empty(schema.clone())).await.ok();
        }
        open.clear();
        Ok(())
    };
    let encode = async {
        let Some(sink) = file_sink(sink) else {
            return encode_arrow(files, &schema, store, budget.uploads).await;
        };
        let nothing = SpawnedTask::spawn(future::ok(()));
        (sink.spawn_writer_tasks_and_join(context, nothing, files, store)).await
    };
    let written = future::try_join(encode, cut).await;
    match written {
        Ok(_) => destination.publish(|| false).await?,
        Err(_) => {
            future::join_all(open.values().map(|(send, _)| send.closed())).await;
            destination.discard().await;
        }
    }
    written.map(|(rows, ())| rows)
}

/// As DataFusion's sink for Arrow files, which is private.
async fn encode_arrow(
    mut files: DemuxedStreamReceiver,
    schema: &Schema,
    store: Arc<dyn ObjectStore>,
    uploads: UploadLimits,
) -> Result<u64> {
    // With more padding than 8 bytes, DataFusion cannot read the file from a pipe or an object store.
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?
        .try_with_compression(Some(CompressionType::LZ4_FRAME))?;
    let mut tasks = JoinSet::new();
    while let Some((path, mut batches)) = files.recv().await {
        let mut writer = FileWriter::try_new_with_options(vec![], schema, options.clone())?;
        let mut upload = Upload::new(store.clone(), path, uploads);
        tasks.spawn(async move {
            let mut rows = 0;
            while let Some(batch) = batches.recv().await {
                rows += batch.num_rows() as u64;
                writer.write(&batch)?;
                upload.put(mem::take(writer.get_mut()).into()).await?;
            }
            upload.put(writer.into_inner()?.into()).await?;
            upload.complete().await.map(|()| rows)
        });
    }
    let mut rows = 0;
    while let Some(task) = tasks.join_next().await {
        rows += joined(task)?;
    }
    Ok(rows)
}
