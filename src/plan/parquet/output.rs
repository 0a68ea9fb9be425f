//! The files of one write: their names, and what becomes of them in the end.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::common::Result;
use datafusion::common::runtime::JoinSet;
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::buffered::BufWriter;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use tokio::sync::watch;

use super::budget::{Budget, Queue, Uploads};
use super::file::{File, Written};
use super::format::Format;
use super::joined;

pub struct Output {
    /// `None` if the destination is one file, not a directory.
    pub rows_in_a_file: Option<usize>,
    store: Arc<dyn ObjectStore>,
    destination: Path,
    extension: String,
    /// Keeps the files apart from those of other writes.
    id: u64,
    /// Where files wait until all are whole, if renaming is cheap. A hidden name would not do:
    /// DataFusion reads every file of a table's directory, but no subdirectory.
    staging: Option<Path>,
    format: Arc<Format>,
    uploads: Uploads,
    unfinished: Queue,
    tasks: JoinSet<Result<Written>>,
    stop: watch::Sender<()>,
    /// The files made in the directory: each one's name now, and in the end.
    names: Vec<(Path, Path)>,
    written: Written,
}

impl Output {
    pub fn new(
        context: &TaskContext,
        config: &FileSinkConfig,
        format: Arc<Format>,
        budget: &Budget,
    ) -> Result<Self> {
        let url = &config.table_paths[0];
        let is_one_file = config.table_partition_cols.is_empty()
            && config.file_output_mode.single_file_output(url);
        let options = &context.session_config().options().execution;
        let store = &config.object_store_url;
        let id = RandomState::new().hash_one(SystemTime::now());
        let staging = url.prefix().clone().join(format!(".{id:016x}.partial"));
        let stages = !is_one_file && *store == ObjectStoreUrl::local_filesystem();
        Ok(Self {
            rows_in_a_file: (!is_one_file).then(|| options.soft_max_rows_per_output_file.get()),
            store: context.runtime_env().object_store(store)?,
            destination: url.prefix().clone(),
            extension: config.file_extension.clone(),
            id,
            staging: stages.then_some(staging),
            format,
            uploads: budget.uploads,
            unfinished: Queue::new(0, 2 * budget.uploads.open_files),
            tasks: JoinSet::new(),
            stop: watch::Sender::new(()),
            names: vec![],
            written: Written::default(),
        })
    }

    /// Starts the next file in `directory`, which is relative to the destination.
    pub async fn create(&mut self, directory: &Path) -> Result<File> {
        let place = self.unfinished.admit(0).await;
        let path = self.next_name(directory);
        let upload = BufWriter::with_capacity(self.store.clone(), path, self.uploads.part_bytes)
            .with_max_concurrency(self.uploads.parts);
        let (file, task) = File::new(&self.format, upload, self.stop.subscribe())?;
        self.tasks.spawn(async move {
            let _place = place;
            task.await
        });
        Ok(file)
    }

    /// Names sort in the order of the rows.
    fn next_name(&mut self, directory: &Path) -> Path {
        if self.rows_in_a_file.is_none() {
            return self.destination.clone();
        }
        let directory: Path = self.destination.parts().chain(directory.parts()).collect();
        let (id, number) = (self.id, self.names.len());
        let in_the_end = directory.join(format!("{id:016x}_{number:06}.{}", self.extension));
        let now = match &self.staging {
            Some(staging) => staging.clone().join(number.to_string()),
            None => in_the_end.clone(),
        };
        self.names.push((now.clone(), in_the_end));
        now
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
    pub async fn conclude(mut self, mut outcome: Result<()>) -> Result<Written> {
        if outcome.is_ok() {
            outcome = self.publish().await;
        }
        if outcome.is_err() {
            drop(self.stop);
            while self.tasks.join_next().await.is_some() {}
            for (now, _) in &self.names {
                // Those whose upload was aborted are not there.
                self.store.delete(now).await.ok();
            }
        }
        if let Some(staging) = &self.staging {
            remove_directory(staging).await;
        }
        outcome.map(|()| self.written)
    }

    async fn publish(&mut self) -> Result<()> {
        for (now, in_the_end) in &mut self.names {
            if now != in_the_end {
                self.store.rename(now, in_the_end).await?;
                now.clone_from(in_the_end);
            }
        }
        Ok(())
    }
}

/// A store removes files only. The directory is not there if no file was begun.
async fn remove_directory(local: &Path) {
    if let Ok(path) = LocalFileSystem::new().path_to_filesystem(local) {
        let removal = tokio::task::spawn_blocking(|| std::fs::remove_dir_all(path));
        removal.await.ok();
    }
}
