//! The files that are read, as they were when the sort began.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};

use datafusion::catalog::Session;
use datafusion::common::{Result, config_err, exec_err, plan_err};
use datafusion::object_store::ObjectMeta;
use datafusion::object_store::path::Path;

use super::location::{Location, has_parquet_extension};
use crate::readers::listing;

#[derive(Clone)]
pub struct Source {
    /// All are in one store.
    pub roots: Vec<Location>,
    /// In order, and each once.
    pub files: Vec<ObjectMeta>,
}

impl Source {
    pub async fn list(names: &[String], session: &dyn Session) -> Result<Self> {
        let open = |name: &String| Location::open(name, true, session.runtime_env());
        let roots: Vec<_> = names.iter().map(open).collect::<Result<_>>()?;
        let Some(first) = roots.first() else {
            return config_err!("the source must name at least one file");
        };
        if let Some(other) = roots
            .iter()
            .find(|root| root.url.object_store() != first.url.object_store())
        {
            return config_err!(
                "'{}' and '{}' are in different stores",
                first.name,
                other.name
            );
        }
        let files = all_files(&roots, session).await?;
        Ok(Self { roots, files })
    }

    /// The same files, by names that show where they are in a target.
    pub async fn without_links(&self, session: &dyn Session) -> Result<Self> {
        let roots: Vec<_> = self
            .roots
            .iter()
            .map(Location::without_links)
            .collect::<Result<_>>()?;
        let files = all_files(&roots, session).await?;
        Ok(Self { roots, files })
    }

    /// Whether any of the files, or a link through which one is read, is or is in `path`.
    pub fn reaches_into(&self, path: &std::path::Path) -> bool {
        let mut names = self.files.iter().flat_map(|file| {
            [Location::entry, Location::resolved].map(|name| name(&self.roots[0], &file.location))
        });
        names.any(|name| name.starts_with(path))
    }

    /// The deepest folder that has all roots, and `target` if it is given. Only the Hive folders
    /// below it are part of the data.
    pub fn base(&self, target: Option<&Location>) -> Path {
        let folders = self.roots.iter().chain(target).map(|root| {
            let path = root.url.prefix();
            let is_file = self
                .files
                .binary_search_by(|file| file.location.cmp(path))
                .is_ok();
            Vec::from_iter(
                path.parts()
                    .take(path.parts().count() - usize::from(is_file)),
            )
        });
        let common = folders.reduce(|a, b| {
            Vec::from_iter(
                a.into_iter()
                    .zip(b)
                    .map_while(|(a, b)| (a == b).then_some(a)),
            )
        });
        common.into_iter().flatten().collect()
    }

    /// Fails if a file has changed or is gone, or if there is a new one and `is_complete` is needed.
    pub async fn check_unchanged(&self, session: &dyn Session, is_complete: bool) -> Result<()> {
        let now = all_files(&self.roots, session).await?;
        let among = |files: &[ObjectMeta], file: &ObjectMeta| {
            let place = files.binary_search_by(|other| other.location.cmp(&file.location));
            place.is_ok_and(|place| files[place] == *file)
        };
        let changed = self.files.iter().find(|file| !among(&now, file));
        let added = now
            .iter()
            .find(|file| is_complete && !among(&self.files, file));
        match changed.or(added) {
            Some(file) => changed_meanwhile(&format!("/{}", file.location)),
            None => Ok(()),
        }
    }
}

pub fn changed_meanwhile<T>(name: &str) -> Result<T> {
    exec_err!("{name} changed during the sort, so the target was left as it was")
}

async fn all_files(roots: &[Location], session: &dyn Session) -> Result<Vec<ObjectMeta>> {
    let (mut files, mut checked_folders) = (BTreeMap::new(), HashSet::new());
    for root in roots {
        let found = parquet_files(root, session).await?;
        if found.is_empty() {
            let message = format!("no Parquet file matches '{}'", root.name);
            return Err(io::Error::new(ErrorKind::NotFound, message).into());
        }
        for file in found {
            // A link may give one file two names.
            let identity = root.resolved(&file.location);
            let folder = identity
                .parent()
                .filter(|_| root.local(&file.location).is_some());
            if let Some(folder) = folder.filter(|it| checked_folders.insert(it.to_path_buf())) {
                listing::check_outside_tables(folder)?;
            }
            files.entry(identity).or_insert(file);
        }
    }
    let mut files = Vec::from_iter(files.into_values());
    files.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(files)
}

/// The Parquet files that `root` names. Hive, Trino and others give theirs no extension.
pub async fn parquet_files(root: &Location, session: &dyn Session) -> Result<Vec<ObjectMeta>> {
    let mut files = vec![];
    for file in listing::files(session, &root.url).await? {
        let is_named = file.location == *root.url.prefix();
        let is_parquet = match has_parquet_extension(&file.location) {
            true => file.size > 0,
            false => root.holds_parquet(&file).await?,
        };
        match is_parquet {
            true => files.push(file),
            false if is_named => {
                return plan_err!(
                    "'{}' is not a Parquet file. SQL's COPY sorts other formats",
                    root.name
                );
            }
            false => {}
        }
    }
    // Beside `a.parquet`, `a.parquet.bak` may be data or a copy.
    let is_usual = |file: &&ObjectMeta| has_parquet_extension(&file.location);
    let odd = files
        .iter()
        .find(|file| !is_usual(file) && file.location.extension().is_some());
    if let (Some(odd), Some(usual), None) = (odd, files.iter().find(is_usual), root.url.get_glob())
    {
        return plan_err!(
            "/{} and /{} both hold Parquet. Choose with a pattern, such as '**/*.parquet' or '**/*'",
            usual.location,
            odd.location
        );
    }
    Ok(files)
}
