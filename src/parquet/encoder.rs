//! Encodes each column of each row group as a task of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::parquet::arrow::arrow_writer::ArrowColumnChunk;
use datafusion::physical_plan::metrics::Time;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

use super::budget::Queue;
use super::chunk::{ChunkWriter, Leaves};
use super::dictionary;
use super::format::WriteFormat;
use super::head_start::HeadStart;
use super::pages::Pages;
use super::row_group::{BufferedColumn, RowGroupBuffer, column_bytes};
use super::stored::in_column;

/// The new rows that are worth a task for each column.
const HEAD_START_STEP: usize = 1 << 14;

/// A column that is being encoded. Dropping it cancels the work.
pub struct PendingChunk {
    pub bytes_in_memory: usize,
    leaves: oneshot::Receiver<Leaves>,
}

impl PendingChunk {
    pub async fn encoded(self) -> Leaves {
        let panicked = |_| exec_datafusion_err!("the Parquet encoder panicked");
        self.leaves.await.map_err(panicked)?
    }
}

/// Encodes columns on a thread pool, starting with the task whose latest start time is earliest.
///
/// Time is measured in bytes encoded. A row group's deadline is the total bytes up to its end, and
/// a column's latest start is that deadline less the time the column takes on one thread. So row
/// groups finish in order, which keeps the file's writer busy, and the large columns of the last
/// row group start early instead of finishing alone.
pub struct Encoder {
    format: Arc<WriteFormat>,
    threads: ThreadPool,
    time: Time,
    /// By latest start, then by arrival.
    waiting: Arc<Mutex<BTreeMap<(i64, usize), EncodeTask>>>,
    bytes_so_far: i64,
    tasks_so_far: usize,
}

impl Encoder {
    pub fn new(format: Arc<WriteFormat>, threads: usize, time: Time) -> Result<Self> {
        let threads = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("parquet-{index}"))
            // The task's dropped reply fails the write.
            .panic_handler(drop)
            .build()
            .map_err(|error| DataFusionError::External(error.into()))?;
        Ok(Self {
            format,
            threads,
            time,
            waiting: Arc::default(),
            bytes_so_far: 0,
            tasks_so_far: 0,
        })
    }

    /// The bytes that `rows` take in memory and in a file.
    pub async fn measure(&mut self, rows: &RowGroupBuffer) -> Result<(usize, usize)> {
        let mut encoded = 0;
        for chunk in self.start(rows, 0..self.format.columns.len(), &Pages::default()) {
            encoded += encoded_bytes(&chunk.encoded().await?);
        }
        Ok((self.format.stored_bytes(&rows.column_bytes), encoded))
    }

    /// The size of a few `rows` in a file over that in memory. It encodes them on this thread, so
    /// that they wait for no row group.
    pub fn shrinkage_of(&self, rows: &RecordBatch) -> Result<f64> {
        let (format, pages, bytes) = (&*self.format, &Pages::default(), column_bytes(rows));
        let mut encoded = 0;
        for (column, &input) in format.columns.iter().enumerate() {
            let writer = ChunkWriter {
                format,
                column,
                pages,
                is_cancelled: &|| false,
            };
            let leaves = writer.encode(
                vec![rows.column(input).clone()],
                bytes[input] / rows.num_rows(),
                None,
            );
            encoded += encoded_bytes(
                &leaves.map_err(|error| in_column(format.schema.field(column).name(), error))?,
            );
        }
        Ok(encoded as f64 / format.stored_bytes(&bytes) as f64)
    }

    /// Has idle threads encode the `rows` so far, if `budget` has room for their pages.
    pub fn give_head_start(&self, rows: &mut RowGroupBuffer, pages: &Pages, budget: &Queue) {
        let (offered_rows, offered_bytes) = rows.offered;
        let is_due = rows.count >= dictionary::MIN_ROWS.max(offered_rows + HEAD_START_STEP);
        if !is_due || rows.has_spilled() || !self.waiting.lock().is_empty() {
            return;
        }
        let Some(permit) = budget.try_admit(rows.bytes() - offered_bytes) else {
            return;
        };
        rows.head_start_permits.push(permit);
        rows.offered = (rows.count, rows.bytes());
        rows.head_starts
            .resize_with(self.format.columns.len(), HeadStart::default);
        for (column, &input) in self.format.columns.iter().enumerate() {
            if self.format.categories[column].is_some() {
                continue;
            }
            let (values, head_start) = (rows.column(input), rows.head_starts[column].clone());
            let (format, pages, time) = (self.format.clone(), pages.clone(), self.time.clone());
            self.threads.spawn(move || {
                let _timer = time.timer();
                let writer = ChunkWriter {
                    format: &format,
                    column,
                    pages: &pages,
                    is_cancelled: &|| false,
                };
                let value_bytes = values.bytes / values.rows;
                // An error comes again when the whole column is encoded.
                head_start.advance(|head| {
                    writer
                        .extend(head, &values.into_arrays().ok()?, value_bytes)
                        .ok()
                });
            });
        }
    }

    /// Starts some of the file's columns of `rows`.
    pub fn start(
        &mut self,
        rows: &RowGroupBuffer,
        columns: std::ops::Range<usize>,
        pages: &Pages,
    ) -> Vec<PendingChunk> {
        let inputs = &self.format.columns[columns.clone()];
        let values = Vec::from_iter(inputs.iter().map(|&input| rows.column(input)));
        self.bytes_so_far += values.iter().map(|values| values.bytes as i64).sum::<i64>();
        let mut chunks = vec![];
        for (column, values) in columns.zip(values) {
            let (reply, leaves) = oneshot::channel();
            chunks.push(PendingChunk {
                bytes_in_memory: values.bytes,
                leaves,
            });
            let length = values.bytes * self.threads.current_num_threads();
            let latest_start = self.bytes_so_far - length as i64;
            self.tasks_so_far += 1;
            let task = EncodeTask {
                column,
                values,
                head_start: rows.head_starts.get(column).cloned(),
                pages: pages.clone(),
                reply,
            };
            (self.waiting.lock()).insert((latest_start, self.tasks_so_far), task);
        }
        for _ in &chunks {
            let (format, time) = (self.format.clone(), self.time.clone());
            let waiting = self.waiting.clone();
            self.threads.spawn(move || {
                let (_, task) = waiting.lock().pop_first().expect("a task for each spawn");
                task.run(&format, &time);
            });
        }
        chunks
    }
}

fn encoded_bytes(leaves: &[ArrowColumnChunk]) -> usize {
    leaves
        .iter()
        .map(|leaf| leaf.close().metadata.compressed_size() as usize)
        .sum()
}

struct EncodeTask {
    column: usize,
    values: BufferedColumn,
    head_start: Option<HeadStart>,
    pages: Pages,
    reply: oneshot::Sender<Leaves>,
}

impl EncodeTask {
    fn run(self, format: &WriteFormat, time: &Time) {
        let timer = time.timer();
        let writer = ChunkWriter {
            format,
            column: self.column,
            pages: &self.pages,
            is_cancelled: &|| self.reply.is_closed(),
        };
        let value_bytes = self.values.bytes / self.values.rows;
        let leaves = (self.values.into_arrays())
            .and_then(|arrays| {
                writer.encode(
                    arrays,
                    value_bytes,
                    self.head_start.and_then(|it| it.take()),
                )
            })
            .map_err(|error| in_column(format.schema.field(self.column).name(), error));
        timer.done();
        self.reply.send(leaves).ok();
    }
}
