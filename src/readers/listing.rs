//! Which files of a folder are its data.

use std::collections::HashSet;

use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::object_store::path::Path;
use datafusion::object_store::{self, ObjectMeta, ObjectStoreExt};
use futures::TryStreamExt;
use glob::MatchOptions;

use crate::parquet::destination::local_path;

/// The folder that marks a table format, whose data files alone are not the table.
const TABLE_FORMATS: [(&str, &str); 2] = [("_delta_log", "Delta"), (".hoodie", "Hudi")];

/// The names between `root` and `path`, the file's included.
fn names_below<'a>(root: &'a ListingTableUrl, path: &'a Path) -> impl Iterator<Item = &'a str> {
    root.strip_prefix(path).into_iter().flatten()
}

/// Whether `path` is in or is something that Hive, Spark and pyarrow skip, such as `_temporary`.
pub fn is_hidden(root: &ListingTableUrl, path: &Path) -> bool {
    names_below(root, path).any(is_hidden_name)
}

pub fn is_hidden_name(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// Whether `root`, with any pattern in it, names the file `path`.
///
/// A `*` stays within one folder, but a pattern may leave out the partition folders, as in DataFusion.
pub fn selects(root: &ListingTableUrl, path: &Path) -> bool {
    let matches = |pattern: &glob::Pattern| {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let mut names = Vec::from_iter(names_below(root, path));
        let whole = names.join("/");
        let file = names.pop();
        names.retain(|folder| !folder.contains('='));
        names.extend(file);
        [whole, names.join("/")]
            .iter()
            .any(|path| pattern.matches_with(path, options))
    };
    root.strip_prefix(path).is_some()
        && !is_hidden(root, path)
        && root.get_glob().as_ref().is_none_or(matches)
}

/// `root`, with no pattern. DataFusion's own matching skips every name that has a `=`.
pub fn without_pattern(root: &ListingTableUrl) -> Result<ListingTableUrl> {
    ListingTableUrl::try_new(root.get_url().clone(), None)
}

/// A name for the file or folder `name` in which DataFusion sees no pattern.
pub fn literally(name: &str) -> Result<String> {
    if name.contains("://") || !name.contains(['*', '?', '[']) {
        return Ok(name.into());
    }
    let mut url = ListingTableUrl::parse("/")?.get_url().clone();
    let path = std::path::absolute(name)?.to_string_lossy().into_owned();
    if let Ok(mut segments) = url.path_segments_mut() {
        for name in path.split('/').skip(1) {
            match name {
                ".." => segments.pop(),
                _ => segments.push(name),
            };
        }
    }
    Ok(url.into())
}

/// Whether this is named as Hive, Trino and Hadoop name their data: `000000_0`, `part-00000`.
pub fn is_bare_data(file: &ObjectMeta) -> bool {
    let name = file.location.filename().unwrap_or_default();
    let number = name
        .strip_prefix("part-")
        .or(name.split_once('_').map(|(start, _)| start));
    let is_numbered =
        number.is_some_and(|it| it.starts_with(|letter: char| letter.is_ascii_digit()));
    is_numbered && !name.contains('.') && file.size > 0
}

/// The files that `root` names, in order. It refuses those of a table format.
pub async fn files(session: &dyn Session, root: &ListingTableUrl) -> Result<Vec<ObjectMeta>> {
    let store = session.runtime_env().object_store(root)?;
    if !root.is_collection() {
        match store.head(root.prefix()).await {
            Err(object_store::Error::NotFound { .. }) => {}
            file => return Ok(vec![file?]),
        }
    }
    let mut files: Vec<_> = store.list(Some(root.prefix())).try_collect().await?;
    let mut tables: HashSet<_> = files
        .iter()
        .filter_map(|file| table_of(&file.location))
        .collect();
    // A partition of a table is no table either.
    let local = local_path(&store, root.prefix());
    tables.extend(
        local
            .iter()
            .flat_map(|path| path.ancestors())
            .filter_map(local_table),
    );
    let options = &session.config_options().execution;
    let folder = without_pattern(root)?;
    files.retain(|file| {
        selects(root, &file.location)
            && folder.contains(&file.location, options.listing_table_ignore_subdirectory)
    });
    for (folder, format) in tables {
        if files
            .iter()
            .any(|file| file.location.prefix_matches(&folder))
        {
            return refuse_table(&folder, format);
        }
    }
    files.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(files)
}

/// Fails if `path` is or is inside a table of a table format.
pub fn check_outside_tables(path: &std::path::Path) -> Result<()> {
    let table = path.ancestors().find_map(local_table);
    table.map_or(Ok(()), |(folder, format)| refuse_table(&folder, format))
}

fn refuse_table<T>(folder: &Path, format: &str) -> Result<T> {
    plan_err!(
        "'/{folder}' is a table in {format}'s format. Its files also hold rows that were deleted \
         or replaced, so use a library for {format}"
    )
}

/// The same as [`table_of`], for a folder on this machine.
fn local_table(folder: &std::path::Path) -> Option<(Path, &'static str)> {
    let marks = TABLE_FORMATS.map(|(mark, _)| folder.join(mark));
    let metadata = folder.join("metadata").read_dir().into_iter().flatten();
    let logs = marks.into_iter().filter(|mark| mark.is_dir());
    let mut logs = logs.chain(metadata.flatten().map(|entry| entry.path()));
    logs.find_map(|log| table_of(&Path::parse(log.to_str()?).ok()?))
}

/// The folder and the format of the table whose log this file is part of.
fn table_of(file: &Path) -> Option<(Path, &'static str)> {
    let is_iceberg = file.as_ref().ends_with(".metadata.json");
    let marks = TABLE_FORMATS
        .into_iter()
        .chain(is_iceberg.then_some(("metadata", "Iceberg")));
    marks.into_iter().find_map(|(mark, format)| {
        let depth = file.parts().position(|name| name.as_ref() == mark)?;
        Some((file.parts().take(depth).collect(), format))
    })
}

/// The name and the value, still escaped, of each partition folder between `root` and `file`.
pub fn partition_folders<'a>(
    root: &'a ListingTableUrl,
    file: &'a ObjectMeta,
) -> Vec<(&'a str, &'a str)> {
    let mut folders = Vec::from_iter(names_below(root, &file.location));
    folders.pop();
    Vec::from_iter(folders.iter().filter_map(|folder| folder.split_once('=')))
}

/// The names of the partition folders, such as `year` for `year=2024`, that all `files` are in.
///
/// DataFusion skips a file that lacks one, so that is an error here.
pub fn partition_names(root: &ListingTableUrl, files: &[ObjectMeta]) -> Result<Vec<String>> {
    let names_of = |file| {
        let folders = partition_folders(root, file).into_iter();
        Vec::from_iter(folders.map(|(name, _)| name.to_string()))
    };
    let names = files.first().map(names_of).unwrap_or_default();
    match files.iter().find(|file| names_of(file) != names) {
        None => Ok(names),
        Some(other) => plan_err!(
            "/{} and /{} are not in the same kinds of partition folder",
            files[0].location,
            other.location
        ),
    }
}

/// Fails if a file is not right below `root` in folders of these names.
pub fn check_partitions(
    root: &ListingTableUrl,
    files: &[ObjectMeta],
    names: &[String],
) -> Result<()> {
    let is_placed = |file: &&ObjectMeta| {
        let mut folders = names_below(root, &file.location);
        names.iter().all(|name| {
            let folder = folders.next().and_then(|folder| folder.split_once('='));
            folder.is_some_and(|(folder, _)| folder == name)
        })
    };
    match files.iter().find(|file| !is_placed(file)) {
        None => Ok(()),
        Some(file) => plan_err!(
            "the partition folders {names:?} must come right below '{root}', and for /{} they do not",
            file.location
        ),
    }
}
