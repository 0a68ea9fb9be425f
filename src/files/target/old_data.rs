//! Which files of an existing folder a sort replaces. All others are kept.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::object_store::ObjectMeta;
use rustix::fs::{Access, access};

use super::earlier_version::{self, NewColumns};
use super::swap::{Replaced, entries};
use crate::files::layout::Layout;
use crate::files::location::{Location, in_path};
use crate::files::source::{Source, parquet_files};
use crate::readers::listing::{is_hidden_name, partition_folders};

/// Lists of a dataset's files, which some readers use in place of the folder's.
const MANIFESTS: [&str; 3] = ["_metadata", "_spark_metadata", "_symlink_format_manifest"];

/// What is about to be written.
pub struct NewData<'a> {
    pub source: &'a Source,
    /// The folder below which the source's Hive folders count.
    pub base: &'a ListingTableUrl,
    pub columns: NewColumns<'a>,
    pub is_in_place: bool,
    pub layout: &'a Layout,
}

/// In place, those are the files that are read. Otherwise they are all Parquet files, which must be
/// an earlier version of the dataset. Those are also returned by themselves.
pub async fn replaced_files(
    location: &Location,
    folder: &Path,
    data: NewData<'_>,
    session: &dyn Session,
) -> Result<(Replaced, Vec<ObjectMeta>)> {
    let entries = entries(folder).map_err(in_path(folder))?;
    let device = folder.metadata()?.dev();
    for (name, metadata) in &entries {
        check_can_move(&folder.join(name), metadata, device)?;
    }

    let resolved = |file: &ObjectMeta| data.source.roots[0].resolved(&file.location);
    let mut replaced = HashSet::<PathBuf>::from_iter(data.source.files.iter().map(resolved));
    let mut unread = parquet_files(location, session).await?;
    unread
        .retain(|file| !data.is_in_place || !replaced.contains(&location.resolved(&file.location)));
    if data.is_in_place {
        for file in &data.source.files {
            check_partition_is_seen(file, &resolved(file), folder, data.base)?;
        }
        if let Some(file) = unread.drain(..).next().filter(|_| data.layout.changes()) {
            return plan_err!(
                "/{} is not in the source, and would not fit the new partition folders",
                file.location
            );
        }
    } else {
        earlier_version::check_columns(location, &unread, &data.columns).await?;
        if let Layout::Kept { directories, .. } = data.layout {
            earlier_version::check_partitions(location, &unread, directories)?;
        }
        replaced = unread
            .iter()
            .map(|file| location.resolved(&file.location))
            .collect();
    }
    let is_replaced = |(name, entry): &(PathBuf, std::fs::Metadata)| {
        let is_hidden_link =
            entry.is_symlink() && name.iter().any(|it| is_hidden_name(&it.to_string_lossy()));
        !is_hidden_link
            && (folder.join(name).canonicalize()).is_ok_and(|file| replaced.contains(&file))
    };
    Ok((entries.into_iter().filter(is_replaced).collect(), unread))
}

/// Through a link, a file of the target may be read without the Hive folders that it is in.
fn check_partition_is_seen(
    file: &ObjectMeta,
    resolved: &Path,
    target: &Path,
    base: &ListingTableUrl,
) -> Result<()> {
    let Some(folders) = resolved.strip_prefix(target).ok().and_then(Path::parent) else {
        return Ok(());
    };
    let actual = folders
        .iter()
        .filter_map(|folder| folder.to_str()?.split_once('='));
    match actual.eq(partition_folders(base, file)) {
        true => Ok(()),
        false => plan_err!(
            "/{} leads to {}, which is in other partition folders. Name that file",
            file.location,
            resolved.display()
        ),
    }
}

fn check_can_move(path: &Path, metadata: &std::fs::Metadata, device: u64) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let obstacle = if MANIFESTS.contains(&&*name) {
        "lists the old files, and would be wrong. Remove it first"
    } else if metadata.is_symlink() && path.is_dir() && !is_hidden_name(&name) {
        "is a link to a folder, so the target cannot change in one step"
    } else if metadata.is_dir() && metadata.dev() != device {
        "is a mount point, so the target cannot change in one step"
    } else if metadata.is_dir() && access(path, Access::WRITE_OK).is_err() {
        "cannot be written, so the target cannot be replaced"
    } else {
        return Ok(());
    };
    plan_err!("{} {obstacle}", path.display())
}
