//! One file: appends its row groups as they are encoded, and uploads them.

use datafusion::common::{Result, exec_err};
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::writer::SerializedFileWriter;
use tokio::sync::{mpsc, watch};

use super::budget::{Permit, Queue};
use super::encoder::PendingChunk;
use super::file_size::Shrinkage;
use super::format::WriteFormat;
use super::pages::Pages;
use super::upload::Upload;

enum Step {
    /// The next columns of a row group, or the first of a new one.
    Append(Vec<PendingChunk>, Permit, Option<Shrinkage>),
    Close,
}

#[derive(Clone, Copy, Default)]
pub struct Written {
    pub rows: usize,
    pub bytes: usize,
}

/// A handle to the task that writes a file. If that task has failed, joining it gives the error.
pub struct File {
    pub pages: Pages,
    pub row_groups: usize,
    steps: mpsc::UnboundedSender<Step>,
}

impl File {
    /// Also returns the task that writes the file. The task aborts the upload if `stop`'s sender
    /// drops, or if the `File` drops before it is closed.
    pub fn new(
        format: &WriteFormat,
        pages: Pages,
        upload: Upload,
        footers: Queue,
        stop: watch::Receiver<()>,
    ) -> Result<(Self, impl Future<Output = Result<Written>> + use<>)> {
        let (steps, received) = mpsc::unbounded_channel();
        let writer = FileWriter {
            parquet: format.file_writer(pages.clone())?,
            columns: format.columns.len(),
            steps: received,
            upload,
            footers,
        };
        let file = Self {
            pages,
            row_groups: 0,
            steps,
        };
        Ok((file, writer.run(stop)))
    }

    /// The permit is held until the upload has the bytes of the chunks. `shrinkage` gets the size of
    /// their row group.
    pub fn append(&self, chunks: Vec<PendingChunk>, permit: Permit, shrinkage: Option<Shrinkage>) {
        self.steps
            .send(Step::Append(chunks, permit, shrinkage))
            .ok();
    }

    pub fn close(self) {
        self.steps.send(Step::Close).ok();
    }
}

struct FileWriter {
    parquet: SerializedFileWriter<Pages>,
    columns: usize,
    steps: mpsc::UnboundedReceiver<Step>,
    upload: Upload,
    footers: Queue,
}

impl FileWriter {
    async fn run(mut self, mut stop: watch::Receiver<()>) -> Result<Written> {
        let mut written = tokio::select! {
            written = self.write() => written,
            _ = stop.changed() => exec_err!("the write was stopped"),
        };
        // The queued steps hold permits that the router may be waiting for.
        drop(self.steps);
        if written.is_ok() {
            written = self.upload.complete().await.and(written);
        }
        if written.is_err() {
            self.upload.abort().await;
        }
        written
    }

    async fn write(&mut self) -> Result<Written> {
        let mut footer = vec![];
        loop {
            match self.steps.recv().await {
                Some(Step::Close) => break,
                step => {
                    let footer_bytes = self.append_row_group(step).await?;
                    footer.push(self.footers.charge(footer_bytes));
                }
            }
        }
        let metadata = self.parquet.finish()?;
        upload_pages(self.parquet.inner(), &mut self.upload).await?;
        Ok(Written {
            rows: metadata.file_metadata().num_rows() as usize,
            bytes: self.parquet.bytes_written(),
        })
    }

    /// Returns about the bytes that the row group adds to the footer in memory.
    async fn append_row_group(&mut self, mut step: Option<Step>) -> Result<usize> {
        let pages = self.parquet.inner().clone();
        let mut row_group = self.parquet.next_row_group()?;
        let (mut columns_left, mut footer_bytes, mut bytes_in_memory) = (self.columns, 0, 0);
        loop {
            let Some(Step::Append(chunks, permit, shrinkage)) = step else {
                return exec_err!("the file was never closed");
            };
            columns_left -= chunks.len();
            for chunk in chunks {
                bytes_in_memory += chunk.bytes_in_memory;
                for leaf in chunk.encoded().await? {
                    footer_bytes += bytes_in_footer(leaf.close());
                    leaf.append_to_row_group(&mut row_group)?;
                }
            }
            upload_pages(&pages, &mut self.upload).await?;
            if columns_left == 0 {
                let encoded = row_group.close()?.compressed_size();
                shrinkage.inspect(|it| it.record(bytes_in_memory, encoded as usize));
                return Ok(footer_bytes);
            }
            drop(permit);
            step = self.steps.recv().await;
        }
    }
}

async fn upload_pages(pages: &Pages, upload: &mut Upload) -> Result<()> {
    for bytes in pages.drain() {
        upload.put(bytes).await?;
    }
    Ok(())
}

/// A chunk's description takes about 1.4 kB, and its indexes 100 bytes a page.
fn bytes_in_footer(chunk: &ColumnCloseResult) -> usize {
    let indexes = chunk.offset_index.iter();
    1400 + indexes
        .map(|index| 100 * index.page_locations.len())
        .sum::<usize>()
}
