//! Tells an earlier version of the new dataset, which may be replaced without being read, from other
//! data, which may not.

use std::collections::{BTreeSet, HashSet};

use arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::object_store::ObjectMeta;
use datafusion::object_store::path::Path;

use crate::files::layout::unescaped;
use crate::files::location::Location;
use crate::parquet::footer::arrow_schema;
use crate::readers::listing::partition_folders;
use crate::readers::parquet::{is_ours, unify};

/// The columns that are about to be written.
pub struct NewColumns<'a> {
    /// Those in folder names too.
    pub names: BTreeSet<&'a str>,
    /// Those of the source's files, and the first of these.
    pub schema: &'a Schema,
    pub first_file: &'a ObjectMeta,
}

/// The `old` files of `target` must be in no subfolders but Hive's, and have the new columns. Only
/// our own may lack some.
pub async fn check_columns(
    target: &Location,
    old: &[ObjectMeta],
    new: &NewColumns<'_>,
) -> Result<()> {
    let (mut seen, mut foreign) = (HashSet::new(), None);
    for file in old {
        let refuse = |why| other_data(&file.location, why);
        let folders = partition_folders(&target.url, file);
        if file.location.parts().count() > target.url.prefix().parts().count() + folders.len() + 1 {
            return Err(refuse(plan_datafusion_err!("it is in a subfolder")));
        }
        let footer = DFParquetMetadata::new(&*target.store, file);
        let footer = footer.fetch_metadata().await.map_err(refuse)?;
        let schema = arrow_schema(&footer)?;
        let stored = schema.fields().iter().map(|column| column.name().clone());
        for name in stored.chain(folders.iter().map(|(name, _)| unescaped(name))) {
            if !new.names.contains(&*name) {
                return Err(refuse(plan_datafusion_err!(
                    "the source lacks a column '{name}'"
                )));
            }
            seen.insert(name);
        }
        let files = [new.first_file.clone(), file.clone()];
        unify::columns(
            &files,
            &[new.schema.clone(), schema],
            unify::Metadata::Shared,
        )
        .map_err(refuse)?;
        foreign = foreign.or((!is_ours(&footer)).then_some(&file.location));
    }
    match foreign.zip(new.names.iter().find(|name| !seen.contains(**name))) {
        Some((file, name)) => Err(other_data(
            file,
            plan_datafusion_err!("it lacks a column '{name}'"),
        )),
        None => Ok(()),
    }
}

/// Fails if an `old` file is in a partition, such as `year=2023`, and the `new` paths have only other
/// values for that column. Those are relative to the target.
pub fn check_partitions(target: &Location, old: &[ObjectMeta], new: &[Path]) -> Result<()> {
    let levels = new.iter().flat_map(|path| path.as_ref().split('/'));
    let levels = levels.filter_map(|folder| folder.split_once('='));
    let filled =
        HashSet::<_>::from_iter(levels.map(|(name, value)| (unescaped(name), unescaped(value))));
    let names = HashSet::<_>::from_iter(filled.iter().map(|(name, _)| name));
    for file in old {
        for (name, value) in partition_folders(&target.url, file) {
            let folder = (unescaped(name), unescaped(value));
            if names.contains(&folder.0) && !filled.contains(&folder) {
                return Err(other_data(
                    &file.location,
                    plan_datafusion_err!("the source has no such partition"),
                ));
            }
        }
    }
    Ok(())
}

fn other_data(file: &Path, why: DataFusionError) -> DataFusionError {
    why.context(format!(
        "/{file} may be other data, so it is not replaced. Move it or remove it first"
    ))
}
