//! The tasks that write the files of one write.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::runtime::JoinSet;
use datafusion::object_store::path::Path;
use tokio::sync::{Semaphore, watch};

use super::budget::{Budget, Queue, UploadLimits};
use super::destination::Destination;
use super::file::{File, Written};
use super::format::WriteFormat;
use super::joined;
use super::pages::Pages;
use super::upload::Upload;

#[derive(Default)]
pub struct WrittenFiles {
    pub rows: usize,
    pub bytes: usize,
    /// Relative to the target, in the order of their first rows.
    pub names: Vec<Path>,
}

pub struct FileTasks {
    pub destination: Destination,
    format: Arc<WriteFormat>,
    uploads: UploadLimits,
    footers: Queue,
    unfinished: Arc<Semaphore>,
    tasks: JoinSet<Result<Written>>,
    stop: watch::Sender<()>,
    written: WrittenFiles,
}

impl FileTasks {
    pub fn new(destination: Destination, format: Arc<WriteFormat>, budget: &Budget) -> Self {
        Self {
            destination,
            format,
            uploads: budget.uploads,
            footers: budget.footers.clone(),
            unfinished: Arc::new(Semaphore::new(2 * budget.uploads.open_files)),
            tasks: JoinSet::new(),
            stop: watch::Sender::new(()),
            written: WrittenFiles::default(),
        }
    }

    /// Starts the next file in `directory`, which is relative to the destination.
    pub async fn create(&mut self, directory: &Path, pages: Pages) -> Result<File> {
        let permit = self.unfinished.clone().acquire_owned().await;
        let path = self.destination.next_file(directory)?;
        let upload = Upload::new(self.destination.store.clone(), path, self.uploads);
        let (footers, stop) = (self.footers.clone(), self.stop.subscribe());
        let (file, task) = File::new(&self.format, pages, upload, footers, stop)?;
        self.tasks.spawn(async move {
            let _permit = permit;
            task.await
        });
        Ok(file)
    }

    /// Fails if a file has failed.
    pub fn check(&mut self) -> Result<()> {
        while let Some(task) = self.tasks.try_join_next() {
            self.count(joined(task)?);
        }
        Ok(())
    }

    /// Waits until every file is whole. All must have been closed.
    pub async fn join(&mut self) -> Result<()> {
        while let Some(task) = self.tasks.join_next().await {
            self.count(joined(task)?);
        }
        Ok(())
    }

    fn count(&mut self, file: Written) {
        self.written.rows += file.rows;
        self.written.bytes += file.bytes;
    }

    /// Publishes the files if `outcome` is a success, and otherwise leaves none.
    pub async fn publish_or_discard(
        mut self,
        outcome: Result<()>,
        is_cancelled: impl Fn() -> bool + Send + 'static,
    ) -> Result<WrittenFiles> {
        if outcome.is_ok() {
            self.written.names = self.destination.names.clone();
            self.destination.publish(is_cancelled).await?;
        } else {
            drop(self.stop);
            while self.tasks.join_next().await.is_some() {}
            self.destination.discard().await;
        }
        outcome.map(|()| self.written)
    }
}
