//! Encodes each column of each row group as a job of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use datafusion::parquet::file::properties::WriterPropertiesPtr;
use datafusion::physical_plan::metrics::Time;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

use super::dictionary;
use super::format::Format;
use super::pages::Pages;
use super::statistics;

/// Rows for one row group.
#[derive(Default)]
pub struct Rows {
    pub batches: Vec<RecordBatch>,
    pub count: usize,
    /// For each column of the batches.
    pub column_bytes: Vec<usize>,
}

impl Rows {
    pub fn push(&mut self, batch: RecordBatch, column_bytes: &[usize]) {
        self.column_bytes.resize(column_bytes.len(), 0);
        for (total, bytes) in self.column_bytes.iter_mut().zip(column_bytes) {
            *total += bytes;
        }
        self.count += batch.num_rows();
        self.batches.push(batch);
    }

    pub fn bytes(&self) -> usize {
        self.column_bytes.iter().sum()
    }
}

type Leaves = Result<Vec<ArrowColumnChunk>>;

/// A row group that is being encoded. Dropping it cancels the work.
pub struct RowGroup(Vec<oneshot::Receiver<Leaves>>);

impl RowGroup {
    pub async fn encoded(self) -> Leaves {
        let mut leaves = vec![];
        for column in self.0 {
            let panicked = |_| exec_datafusion_err!("the Parquet encoder panicked");
            leaves.extend(column.await.map_err(panicked)??);
        }
        Ok(leaves)
    }
}

/// Runs the job that can least afford to wait.
///
/// A row group is due once the threads have been through all the bytes up to its end, and a job
/// must start its own length before that. So row groups finish in order, which keeps the file
/// busy, and the long columns of the last one do not run on alone at the end.
pub struct Encoder {
    format: Arc<Format>,
    threads: ThreadPool,
    time: Time,
    /// By latest start, then by arrival.
    waiting: Arc<Mutex<BTreeMap<(i64, usize), Job>>>,
    bytes_so_far: i64,
    jobs_so_far: usize,
}

impl Encoder {
    pub fn new(format: Arc<Format>, threads: usize, time: Time) -> Result<Self> {
        let threads = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("parquet-{index}"))
            // The job's dropped reply fails the write.
            .panic_handler(drop)
            .build()
            .map_err(|error| DataFusionError::External(error.into()))?;
        Ok(Self {
            format,
            threads,
            time,
            waiting: Arc::default(),
            bytes_so_far: 0,
            jobs_so_far: 0,
        })
    }

    pub fn start(&mut self, rows: Rows, pages: &Pages) -> RowGroup {
        self.bytes_so_far += rows.bytes() as i64;
        let mut replies = vec![];
        for (column, &input) in self.format.columns.iter().enumerate() {
            let (reply, receiver) = oneshot::channel();
            replies.push(receiver);
            let arrays = rows.batches.iter().map(|batch| batch.column(input).clone());
            let job = Job {
                column,
                arrays: arrays.collect(),
                value_bytes: rows.column_bytes[input] / rows.count,
                pages: pages.clone(),
                reply,
            };
            let length = rows.column_bytes[input] * self.threads.current_num_threads();
            let latest_start = self.bytes_so_far - length as i64;
            self.jobs_so_far += 1;
            let mut waiting = self.waiting.lock();
            waiting.insert((latest_start, self.jobs_so_far), job);
        }
        for _ in &replies {
            let (format, time) = (self.format.clone(), self.time.clone());
            let waiting = self.waiting.clone();
            self.threads.spawn(move || {
                let (_, mut job) = waiting.lock().pop_first().expect("a job for each spawn");
                let timer = time.timer();
                let leaves = job.encode(&format);
                timer.done();
                job.reply.send(leaves).ok();
            });
        }
        RowGroup(replies)
    }
}

struct Job {
    column: usize,
    arrays: Vec<ArrayRef>,
    /// On average.
    value_bytes: usize,
    pages: Pages,
    reply: oneshot::Sender<Leaves>,
}

impl Job {
    fn encode(&mut self, format: &Format) -> Leaves {
        let arrays = std::mem::take(&mut self.arrays);
        let suits = format
            .shortcut
            .suits(self.column, &arrays, self.value_bytes);
        let shortcut = suits.then_some(&format.shortcut);
        let properties = shortcut.map_or(&format.properties, |shortcut| &shortcut.for_values);
        let field = format.schema.field(self.column);
        let properties = dictionary::properties_for(field, &arrays, self.value_bytes, properties)?;
        let Some(shortcut) = shortcut else {
            return self.write(format, &properties, arrays);
        };
        let mut leaves = self.write(format, &properties, arrays.clone())?;
        for leaf in &mut leaves {
            let extremes = statistics::extremes(&arrays, leaf.close());
            for extremes in self.write(format, &shortcut.for_extremes, vec![extremes])? {
                statistics::adopt(leaf.close_mut(), extremes.close())?;
            }
        }
        Ok(leaves)
    }

    /// Frees each array once it is written. There are no leaves if the row group was cancelled.
    fn write(
        &self,
        format: &Format,
        properties: &WriterPropertiesPtr,
        arrays: Vec<ArrayRef>,
    ) -> Leaves {
        let field = format.schema.field(self.column);
        let mut writers = format.leaf_writers(self.column, properties, self.pages.clone())?;
        for array in arrays {
            if self.reply.is_closed() {
                return Ok(vec![]);
            }
            for (writer, leaf) in writers.iter_mut().zip(compute_leaves(field, &array)?) {
                writer.write(&leaf)?;
            }
        }
        let leaves = writers.into_iter().map(|writer| Ok(writer.close()?));
        leaves.collect()
    }
}
