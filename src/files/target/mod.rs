//! Where the sorted files go, and which old files they take the place of.

mod earlier_version;
mod local;
mod old_data;
mod swap;

use std::path::PathBuf;

use datafusion::catalog::Session;
use datafusion::common::{Result, config_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::object_store::path::Path;
use datafusion::object_store::{self, ObjectMeta, ObjectStoreExt};
use futures::TryStreamExt;
use tokio::task::spawn_blocking;

pub use self::earlier_version::NewColumns;
use self::local::LocalTarget;
pub use self::old_data::NewData;
use super::builder::FileSort;
use super::location::{Location, already_exists, has_parquet_extension};
use super::source::Source;
use crate::parquet::cancel::Cancellation;
use crate::parquet::joined;
use crate::readers::listing;

/// A target with one of these is a mistake, and not the name of a folder.
const OTHER_EXTENSIONS: [&str; 8] = [
    "csv", "tsv", "json", "ndjson", "jsonl", "arrow", "feather", "gz",
];

pub struct Target {
    pub location: Location,
    pub is_one_file: bool,
    /// `None` in an object store, where the files are written under their final names.
    local: Option<LocalTarget>,
    /// The files that are replaced without being read.
    earlier_version: Vec<ObjectMeta>,
}

impl Target {
    /// Cleans up after a sort to this target that was killed, and refuses a target that exists.
    pub async fn open(sort: &FileSort, session: &dyn Session) -> Result<Self> {
        let location =
            Location::open(&sort.target, false, session.runtime_env())?.without_links()?;
        let (name, path) = (&sort.target, location.url.prefix());
        let local = location
            .local(path)
            .map(|path| LocalTarget::open(&path, sort.replace))
            .transpose()?;
        if local.is_none() {
            check_is_new(&location).await?;
        }
        let is_partitioned = sort.partition_by.as_ref().is_some_and(|by| !by.is_empty());
        let is_folder = location.url.is_collection() || is_partitioned;
        let is_file = local.as_ref().and_then(LocalTarget::is_file);
        let is_one_file = match is_file {
            Some(true) if is_folder => {
                return config_err!("'{name}' is a file, and the target must be a folder");
            }
            Some(is_file) => is_file,
            None => !is_folder && has_parquet_extension(path),
        };
        if is_file == Some(true)
            && !has_parquet_extension(path)
            && !location
                .holds_parquet(&location.store.head(path).await?)
                .await?
        {
            return config_err!("'{name}' is not a Parquet file, so it is not replaced");
        }
        let is_other = |extension: &str| OTHER_EXTENSIONS.contains(&&*extension.to_lowercase());
        if !location.url.is_collection() && path.extension().is_some_and(is_other) {
            return config_err!(
                "the target is Parquet, so it cannot be '{name}'. SQL's COPY writes other formats"
            );
        }
        if is_one_file && sort.file_size.is_some() {
            return config_err!(
                "file_size needs a folder, and '{name}' is one file. A folder's name may end in /"
            );
        }
        Ok(Self {
            location,
            is_one_file,
            local,
            earlier_version: vec![],
        })
    }

    /// Whether any of the source's files is the target, or is in it.
    pub fn holds_source(&self, source: &Source) -> bool {
        source.reaches_into(&self.location.resolved(self.location.url.prefix()))
    }

    /// Refuses a target among the source's files, where each row would then be twice. `holds_source`
    /// is the answer of [`Self::holds_source`].
    pub fn check_apart_from(&self, source: &Source, holds_source: bool) -> Result<()> {
        let target = self.location.resolved(self.location.url.prefix());
        for root in &source.roots {
            let folder = root.resolved(root.url.prefix());
            let Some(below) = target
                .strip_prefix(&folder)
                .ok()
                .filter(|_| target != folder)
            else {
                continue;
            };
            let is_read = match root.url.get_glob() {
                // `sort '*.parquet' all.parquet` is harmless the first time.
                Some(_) if self.is_one_file => holds_source,
                Some(_) => {
                    let file = Path::parse(format!(
                        "{}/{}/0.parquet",
                        root.url.prefix(),
                        below.display()
                    ))?;
                    holds_source || listing::selects(&root.url, &file)
                }
                None => !below
                    .iter()
                    .any(|name| listing::is_hidden_name(&name.to_string_lossy())),
            };
            if is_read {
                let (target, root) = (&self.location.name, &root.name);
                return config_err!(
                    "the target '{target}' is among the files of '{root}', which would then have \
                     each row twice. Choose a target outside it, or that folder itself to sort in place"
                );
            }
        }
        Ok(())
    }

    /// Finds the files that will be replaced, and makes sure that this can be done in one step.
    pub async fn prepare(&mut self, data: NewData<'_>, session: &dyn Session) -> Result<()> {
        let Some(local) = &mut self.local else {
            return Ok(());
        };
        let replaced;
        (replaced, self.earlier_version) = match local.has_entries() {
            true => old_data::replaced_files(&self.location, &local.path, data, session).await?,
            false => Default::default(),
        };
        local.prepare(replaced)
    }

    pub fn replaces(&self) -> bool {
        self.local.as_ref().is_some_and(LocalTarget::replaces)
    }

    /// The local folder that has the target.
    pub fn parent(&self) -> Option<&std::path::Path> {
        self.local.as_ref()?.path.parent()
    }

    /// Where the writer puts its file or its folder, and the extension of a folder's files.
    pub fn for_writer(&self) -> Result<(ListingTableUrl, &'static str)> {
        let Some(local) = &self.local else {
            return Ok((self.location.url.clone(), "parquet"));
        };
        let staged = Path::from_absolute_path(local.staged())?;
        Ok((self.location.folder(&staged)?, local::STAGED_EXTENSION))
    }

    /// Makes the writer's files, which have these `names`, the target. Returns where they are.
    pub async fn commit(self, names: Vec<Path>, cancellation: Cancellation) -> Result<Vec<String>> {
        let Some(local) = self.local else {
            let name_of = |name| {
                let path = self.location.url.prefix().parts().chain(Path::parts(name));
                format!(
                    "{}{}",
                    self.location.url.object_store(),
                    Path::from_iter(path)
                )
            };
            return Ok(names.iter().map(name_of).collect());
        };
        earlier_version::check_partitions(&self.location, &self.earlier_version, &names)?;
        let names = Vec::from_iter(names.iter().map(|name| PathBuf::from(name.as_ref())));
        let commit = move || local.commit(&names, self.is_one_file, &cancellation);
        let files = joined(spawn_blocking(commit).await)?;
        Ok(files
            .iter()
            .map(|file| file.display().to_string())
            .collect())
    }
}

async fn check_is_new(location: &Location) -> Result<()> {
    let (store, path) = (&location.store, location.url.prefix());
    let exists = match store.head(path).await {
        _ if path.is_root() => false,
        Err(object_store::Error::NotFound { .. }) => false,
        file => file.map(|_| true)?,
    };
    match exists || store.list(Some(path)).try_next().await?.is_some() {
        true => already_exists(
            &location.name,
            "An object store cannot replace it in one step, so choose a new name",
        ),
        false => Ok(()),
    }
}
