//! One write, which leaves either all of its files or none.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::Time;

use super::budget::Budget;
use super::cancel::Cancellation;
use super::destination::Destination;
use super::encoder::Encoder;
use super::file_size::FileSize;
use super::file_tasks::{FileTasks, WrittenFiles};
use super::format::WriteFormat;
use super::keys::Keys;
use super::partitions::Partitioner;
use super::router::Router;

pub struct ParquetWrite {
    pub destination: Destination,
    /// If set, files end at about this size. The keys must start with the partition columns.
    pub file_bytes: Option<usize>,
    pub encode_time: Time,
    format: Arc<WriteFormat>,
    partitioner: Partitioner,
    keys: Option<LexOrdering>,
    budget: Budget,
}

impl ParquetWrite {
    /// `keys` are the order of the rows, or `None` if they are not among the columns.
    pub fn new(
        config: &FileSinkConfig,
        context: &TaskContext,
        format: WriteFormat,
        partitioner: Partitioner,
        keys: Option<LexOrdering>,
    ) -> Result<Self> {
        let destination = Destination::open(context, config)?;
        Ok(Self {
            file_bytes: None,
            destination,
            encode_time: Time::new(),
            format: Arc::new(format),
            partitioner,
            keys,
            budget: Budget::new(context, config),
        })
    }

    /// The future must run to its end, since a write that is cancelled then removes its files.
    pub async fn run(
        self,
        rows: SendableRecordBatchStream,
        cancellation: Cancellation,
    ) -> Result<WrittenFiles> {
        let Self {
            format,
            keys,
            budget,
            ..
        } = self;
        let is_grouped = self.partitioner.is_grouped_by(&keys);
        let split = self.partitioner.split_all(rows, is_grouped, &budget);
        let encoder = Encoder::new(format.clone(), budget.threads, self.encode_time)?;
        let mut files = FileTasks::new(self.destination, format.clone(), &budget);
        let router = Router::new(
            &format,
            Keys(keys),
            self.file_bytes.map(FileSize::new),
            &budget,
            encoder,
            &mut files,
        );
        let routed = cancellation.guard(router.run(split, is_grouped)).await;
        let is_cancelled = move || cancellation.check().is_err();
        files.publish_or_discard(routed, is_cancelled).await
    }
}
