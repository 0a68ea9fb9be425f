//! Where the files of one write go: their names, and what becomes of them in the end.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::execution::TaskContext;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use tokio::task::spawn_blocking;

use super::joined;
use super::staging::Staging;

/// Whether a write makes one file, and not a directory of them.
pub fn is_one_file(config: &FileSinkConfig) -> bool {
    config.table_partition_cols.is_empty()
        && (config.file_output_mode).single_file_output(&config.table_paths[0])
}

/// Where `path` is on this machine, if `store` is its file system.
pub fn local_path(store: &dyn ObjectStore, path: &Path) -> Option<PathBuf> {
    // The shell wraps each store in another, which keeps its name.
    let is_local = (store.to_string()).contains(&LocalFileSystem::new().to_string());
    is_local.then(|| std::path::Path::new("/").join(path.as_ref()))
}

pub struct Destination {
    pub store: Arc<dyn ObjectStore>,
    pub is_one_file: bool,
    /// A file ends soon after this many.
    pub max_file_rows: usize,
    /// Where a write of no rows puts a file of no rows, relative to the target.
    pub directory_if_empty: Option<Path>,
    target: Path,
    extension: String,
    /// Keeps the files apart from those of other writes.
    id: u64,
    /// For a local directory, and for a local file that is being replaced.
    staging: Option<Staging>,
    /// The files so far, relative to the target.
    pub names: Vec<Path>,
}

impl Destination {
    pub fn open(context: &TaskContext, config: &FileSinkConfig) -> Result<Self> {
        let store = context
            .runtime_env()
            .object_store(&config.object_store_url)?;
        let (target, is_one_file) = (config.table_paths[0].prefix(), is_one_file(config));
        let local = local_path(&store, target).filter(|path| !is_one_file || path.is_file());
        let staging = local.map(|path| Staging::for_target(&path));
        let options = &context.session_config().options().execution;
        Ok(Self {
            max_file_rows: match is_one_file {
                true => usize::MAX,
                false => options.soft_max_rows_per_output_file.get(),
            },
            staging: staging
                .transpose()
                .map_err(|error| failure(target, error))?,
            store,
            is_one_file,
            directory_if_empty: is_one_file.then(Path::default),
            target: target.clone(),
            extension: config.file_extension.clone(),
            id: RandomState::new().hash_one(SystemTime::now()),
            names: vec![],
        })
    }

    /// Has the files written under their final names.
    pub fn skip_staging(&mut self) {
        self.staging = None;
    }

    /// Where to write the next file of `directory`, which is relative to the target.
    ///
    /// In the end their names sort in the order of these calls.
    pub fn next_file(&mut self, directory: &Path) -> Result<Path> {
        let (id, number) = (self.id, self.names.len());
        let name = match self.is_one_file {
            true => Path::default(),
            false => (directory.clone()).join(format!("{id:016x}_{number:06}.{}", self.extension)),
        };
        let path = match &self.staging {
            Some(staging) => Path::from_absolute_path(staging.path(number))?,
            None => self.in_target(&name),
        };
        self.names.push(name);
        Ok(path)
    }

    fn in_target(&self, name: &Path) -> Path {
        self.target.parts().chain(name.parts()).collect()
    }

    /// Puts the files in place. All must be whole.
    pub async fn publish(self, is_cancelled: impl Fn() -> bool + Send + 'static) -> Result<()> {
        let Some(staging) = self.staging else {
            return Ok(());
        };
        let names = Vec::from_iter(self.names.iter().map(|name| PathBuf::from(name.as_ref())));
        let publish = move || match self.is_one_file {
            _ if names.is_empty() => Ok(()),
            true => staging.replace_file(),
            false => staging.publish(&names, is_cancelled),
        };
        let target = self.target;
        joined(spawn_blocking(move || publish().map_err(|error| failure(&target, error))).await)
    }

    /// Removes the files of a write that has failed, and that nothing writes to any more.
    pub async fn discard(mut self) {
        if let Some(staging) = self.staging.take() {
            spawn_blocking(|| drop(staging)).await.ok();
        } else if !self.is_one_file {
            for name in &self.names {
                // Those whose upload was aborted are not there.
                self.store.delete(&self.in_target(name)).await.ok();
            }
        }
    }
}

fn failure(target: &Path, error: std::io::Error) -> DataFusionError {
    DataFusionError::from(error).context(format!("cannot write to '/{target}'"))
}
