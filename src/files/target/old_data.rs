//! Which files of an existing folder a sort replaces. All others are kept.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use rustix::fs::{Access, access};

use super::swap::{Replaced, entries};
use crate::files::location::{Location, in_path};
use crate::files::source::{Source, parquet_files};
use crate::readers::listing::is_hidden_name;
use crate::readers::reader::in_file;

/// Lists of a dataset's files, which some readers use in place of the folder's.
const MANIFESTS: [&str; 3] = ["_metadata", "_spark_metadata", "_symlink_format_manifest"];

/// What is about to be written.
pub struct NewData<'a> {
    pub source: &'a Source,
    /// Those in folder names too.
    pub columns: Vec<&'a str>,
    pub changes_layout: bool,
}

/// In place, those are the files that are read. Otherwise they are an earlier version of the
/// dataset: all Parquet files, which must have no column that the source lacks.
pub async fn replaced_files(
    location: &Location,
    folder: &Path,
    data: NewData<'_>,
    session: &dyn Session,
) -> Result<Replaced> {
    let NewData { source, .. } = data;
    let entries = entries(folder).map_err(in_path(folder))?;
    let device = folder.metadata()?.dev();
    for (name, metadata) in &entries {
        check_can_move(&folder.join(name), metadata, device)?;
    }

    let read = source
        .files
        .iter()
        .map(|file| source.roots[0].resolved(&file.location));
    let mut replaced = HashSet::<PathBuf>::from_iter(read);
    let is_in_place = replaced.iter().any(|file| file.starts_with(folder));
    for file in parquet_files(location, session).await? {
        let path = location.resolved(&file.location);
        if is_in_place && data.changes_layout && !replaced.contains(&path) {
            return plan_err!(
                "/{} is not in the source, and would not fit the new partition folders",
                file.location
            );
        }
        if !is_in_place {
            let footer = DFParquetMetadata::new(&*location.store, &file);
            let footer = footer
                .fetch_metadata()
                .await
                .map_err(|error| in_file(&file, error))?;
            let mut columns = footer.file_metadata().schema().get_fields().iter();
            if let Some(other) = columns.find(|column| !data.columns.contains(&column.name())) {
                return plan_err!(
                    "/{} has a column '{}' that the source lacks, so it may be other data. It is \
                     not replaced: move it or remove it first",
                    file.location,
                    other.name()
                );
            }
            replaced.insert(path);
        }
    }
    let is_replaced =
        |name: &Path| (folder.join(name).canonicalize()).is_ok_and(|file| replaced.contains(&file));
    Ok(entries
        .into_iter()
        .filter(|(name, _)| is_replaced(name))
        .collect())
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
