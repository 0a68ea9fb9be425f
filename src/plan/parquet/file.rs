//! One file: appends its row groups as they are encoded, and uploads them.

use datafusion::common::{Result, exec_err};
use datafusion::object_store::buffered::BufWriter;
use datafusion::parquet::file::writer::SerializedFileWriter;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, watch};

use super::budget::Place;
use super::encoder::RowGroup;
use super::format::Format;
use super::pages::Pages;

enum Step {
    Append(RowGroup, Place),
    Close,
}

#[derive(Clone, Copy, Default)]
pub struct Written {
    pub rows: usize,
    pub bytes: usize,
}

/// Feeds the task that writes a file. If that task has failed, joining it says why.
pub struct File {
    pub pages: Pages,
    steps: mpsc::UnboundedSender<Step>,
}

impl File {
    /// Also returns the task. It gives the file up if `stop`'s sender drops, or the `File` unclosed.
    pub fn new(
        format: &Format,
        upload: BufWriter,
        stop: watch::Receiver<()>,
    ) -> Result<(Self, impl Future<Output = Result<Written>> + use<>)> {
        let pages = Pages::default();
        let (steps, received) = mpsc::unbounded_channel();
        let writer = Writer {
            parquet: format.file_writer(pages.clone())?,
            upload,
        };
        Ok((Self { pages, steps }, writer.run(received, stop)))
    }

    /// The row group keeps its place until the upload has its bytes.
    pub fn append(&self, row_group: RowGroup, place: Place) {
        self.steps.send(Step::Append(row_group, place)).ok();
    }

    pub fn close(self) {
        self.steps.send(Step::Close).ok();
    }
}

struct Writer {
    parquet: SerializedFileWriter<Pages>,
    upload: BufWriter,
}

impl Writer {
    async fn run(
        mut self,
        steps: mpsc::UnboundedReceiver<Step>,
        mut stop: watch::Receiver<()>,
    ) -> Result<Written> {
        let written = tokio::select! {
            written = self.write(steps) => written,
            _ = stop.changed() => exec_err!("the write was stopped"),
        };
        // A store shows an object only once its upload is shut down.
        match written {
            Ok(_) => self.upload.shutdown().await?,
            Err(_) => drop(self.upload.abort().await),
        }
        written
    }

    async fn write(&mut self, mut steps: mpsc::UnboundedReceiver<Step>) -> Result<Written> {
        loop {
            match steps.recv().await {
                Some(Step::Append(row_group, _place)) => self.append(row_group).await?,
                Some(Step::Close) => break,
                None => return exec_err!("the file was never closed"),
            }
        }
        let metadata = self.parquet.finish()?;
        self.upload_pages().await?;
        Ok(Written {
            rows: metadata.file_metadata().num_rows() as usize,
            bytes: self.parquet.bytes_written(),
        })
    }

    async fn append(&mut self, row_group: RowGroup) -> Result<()> {
        let leaves = row_group.encoded().await?;
        let mut writer = self.parquet.next_row_group()?;
        for leaf in leaves {
            leaf.append_to_row_group(&mut writer)?;
        }
        writer.close()?;
        self.upload_pages().await
    }

    async fn upload_pages(&mut self) -> Result<()> {
        for bytes in self.parquet.inner().drain() {
            self.upload.put(bytes).await?;
        }
        Ok(())
    }
}
