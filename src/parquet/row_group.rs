//! The rows of a row group that is still filling. They spill when memory is short.

use std::io::{Cursor, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::DiskManager;
use datafusion::execution::spill_file::SpillFile;

use super::budget::Permit;
use super::head_start::HeadStart;
use crate::columns::{array_bytes, unshared};

#[derive(Default)]
pub struct RowGroupBuffer {
    pub count: usize,
    /// For each column, spilled or not.
    pub column_bytes: Vec<usize>,
    /// The earlier rows.
    spills: Vec<Spill>,
    /// The later rows, with the memory that they hold.
    pub batches: Vec<RecordBatch>,
    pub permits: Vec<Permit>,
    pub bytes_in_memory: usize,
    /// For each of the file's columns, or empty.
    pub head_starts: Vec<HeadStart>,
    pub head_start_permits: Vec<Permit>,
    /// The rows and the bytes that the head starts have been offered.
    pub offered: (usize, usize),
}

/// A file with an Arrow stream for each column, so that one column can be read back alone.
struct Spill {
    file: Arc<dyn SpillFile>,
    columns: Vec<Range<u64>>,
}

impl RowGroupBuffer {
    pub fn push(&mut self, batch: RecordBatch, column_bytes: &[usize]) {
        self.column_bytes.resize(column_bytes.len(), 0);
        for (total, bytes) in self.column_bytes.iter_mut().zip(column_bytes) {
            *total += bytes;
            self.bytes_in_memory += bytes;
        }
        self.count += batch.num_rows();
        self.batches.push(batch);
    }

    pub fn bytes(&self) -> usize {
        self.column_bytes.iter().sum()
    }

    pub fn has_spilled(&self) -> bool {
        !self.spills.is_empty()
    }

    /// Returns whether that freed any memory.
    pub fn drop_head_starts(&mut self) -> bool {
        self.head_starts.clear();
        // So that they do not start again.
        self.offered.0 = usize::MAX / 2;
        !std::mem::take(&mut self.head_start_permits).is_empty()
    }

    /// Moves the rows that are in memory to a new file. It blocks.
    pub fn spill(&mut self, disk: &Arc<DiskManager>) -> Result<()> {
        let file = disk.create_tmp_file("SortedParquetSink")?;
        let (mut writer, mut columns, mut end) = (file.open_writer()?, vec![], 0);
        for column in 0..self.column_bytes.len() {
            let schema = self.batches[0].schema().project(&[column])?;
            let mut stream = StreamWriter::try_new(vec![], &schema)?;
            for batch in &self.batches {
                stream.write(&unshared(&batch.project(&[column])?)?)?;
            }
            let (bytes, start) = (stream.into_inner()?, end);
            writer.write_all(&bytes)?;
            end += bytes.len() as u64;
            columns.push(start..end);
        }
        writer.finish()?;
        self.spills.push(Spill { file, columns });
        (self.batches, self.permits, self.bytes_in_memory) = (vec![], vec![], 0);
        self.drop_head_starts();
        Ok(())
    }

    pub fn column(&self, column: usize) -> BufferedColumn {
        let spilled = |spill: &Spill| (spill.file.clone(), spill.columns[column].clone());
        let batches = self.batches.iter();
        BufferedColumn {
            spilled: self.spills.iter().map(spilled).collect(),
            in_memory: batches.map(|batch| batch.column(column).clone()).collect(),
            rows: self.count,
            bytes: self.column_bytes[column],
        }
    }
}

pub fn column_bytes(batch: &RecordBatch) -> Vec<usize> {
    let columns = batch.columns().iter();
    columns.map(|column| array_bytes(column)).collect()
}

/// One column of [`RowGroupBuffer`].
pub struct BufferedColumn {
    spilled: Vec<(Arc<dyn SpillFile>, Range<u64>)>,
    in_memory: Vec<ArrayRef>,
    pub rows: usize,
    pub bytes: usize,
}

impl BufferedColumn {
    /// It blocks.
    pub fn into_arrays(self) -> Result<Vec<ArrayRef>> {
        let mut arrays = vec![];
        for (file, range) in self.spilled {
            let not_local =
                || exec_datafusion_err!("the Parquet writer spills only to local files");
            let mut bytes = vec![0; (range.end - range.start) as usize];
            std::fs::File::open(file.path().ok_or_else(not_local)?)?
                .read_exact_at(&mut bytes, range.start)?;
            for batch in StreamReader::try_new(Cursor::new(bytes), None)? {
                arrays.push(batch?.column(0).clone());
            }
        }
        arrays.extend(self.in_memory);
        Ok(arrays)
    }
}
