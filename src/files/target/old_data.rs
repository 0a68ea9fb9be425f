//! Which files of an existing folder a sort replaces. All others are kept.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::object_store::ObjectMeta;
use rustix::fs::{Access, access};

use super::swap::{Replaced, entries};
use crate::files::layout::{Layout, column_name};
use crate::files::location::{Location, in_path};
use crate::files::source::{Source, parquet_files};
use crate::parquet::footer::arrow_schema;
use crate::readers::listing::{is_hidden_name, partition_folders};
use crate::readers::parquet::{is_ours, unify};

/// Lists of a dataset's files, which some readers use in place of the folder's.
const MANIFESTS: [&str; 3] = ["_metadata", "_spark_metadata", "_symlink_format_manifest"];

/// What is about to be written.
pub struct NewData<'a> {
    pub source: &'a Source,
    /// Those in folder names too.
    pub columns: BTreeSet<&'a str>,
    /// That of one of the source's files.
    pub schema: &'a Schema,
    pub is_in_place: bool,
    pub layout: &'a Layout,
}

/// In place, those are the files that are read. Otherwise they are an earlier version of the
/// dataset: all Parquet files, which must all be like the new ones.
pub async fn replaced_files(
    location: &Location,
    folder: &Path,
    data: NewData<'_>,
    session: &dyn Session,
) -> Result<Replaced> {
    let NewData {
        source,
        is_in_place,
        ..
    } = data;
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
    for file in parquet_files(location, session).await? {
        let path = location.resolved(&file.location);
        if is_in_place && data.layout.changes() && !replaced.contains(&path) {
            return plan_err!(
                "/{} is not in the source, and would not fit the new partition folders",
                file.location
            );
        }
        if !is_in_place {
            check_is_earlier_version(location, &file, &data)
                .await
                .map_err(|error| {
                    error.context(format!(
                        "/{} may be other data, so it is not replaced. Move it or remove it first",
                        file.location
                    ))
                })?;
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

/// Another writer's file must have the same columns, and one of ours may lack some.
async fn check_is_earlier_version(
    target: &Location,
    file: &ObjectMeta,
    data: &NewData<'_>,
) -> Result<()> {
    let footer = DFParquetMetadata::new(&*target.store, file)
        .fetch_metadata()
        .await?;
    let schema = arrow_schema(&footer)?;
    let folders = partition_folders(&target.url, file);
    if !data.layout.may_fill(&folders)? {
        return plan_err!("the source has no such partition");
    }
    let in_folders = Vec::from_iter(folders.iter().map(|(name, _)| column_name(name)));
    let names = schema
        .fields()
        .iter()
        .map(|it| it.name())
        .chain(&in_folders);
    let names = BTreeSet::from_iter(names.map(String::as_str));
    let mut differing = names.symmetric_difference(&data.columns);
    if let Some(name) = differing.find(|name| names.contains(*name) || !is_ours(&footer)) {
        return plan_err!("only one of it and the source has a column '{name}'");
    }
    let files = [data.source.files[0].clone(), file.clone()];
    unify::columns(
        &files,
        &[data.schema.clone(), schema],
        unify::Metadata::Shared,
    )
    .map(drop)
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
