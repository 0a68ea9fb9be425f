//! Refuses a `COPY` that would duplicate or erase the data at its target.

use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::physical_plan::FileSinkConfig;
use futures::{TryStreamExt, future};

use super::listing::is_hidden;
use crate::parquet::destination::is_one_file;

/// Refuses a sorted `COPY` to a directory that has data. Run twice, it would store every row twice.
pub async fn check_directory_is_new(session: &dyn Session, config: &FileSinkConfig) -> Result<()> {
    // An INSERT has no such URL.
    if config.original_url.is_empty() || is_one_file(config) {
        return Ok(());
    }
    let (target, url) = (&config.table_paths[0], &config.original_url);
    let store = session.runtime_env().object_store(target)?;
    let mut data = store.list(Some(target.prefix())).try_filter(|file| {
        let path = &file.location;
        future::ready(path.as_ref().ends_with(&config.file_extension) && !is_hidden(target, path))
    });
    match data.try_next().await? {
        None => Ok(()),
        Some(file) => plan_err!(
            "'{url}' already holds data, such as {}. To append, CREATE EXTERNAL TABLE there and \
             INSERT INTO it. To replace the data, COPY to a new directory and remove this one",
            file.location.filename().unwrap_or_default()
        ),
    }
}
