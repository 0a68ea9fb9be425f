//! The steps of a sort of files: plan, write, verify and commit.

use std::pin::pin;
use std::time::Instant;

use datafusion::common::{Result, exec_err};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use futures::future::{self, Either};
use futures::{StreamExt, TryStreamExt, stream};

use super::builder::FileSort;
use super::job::Job;
use super::session;
use super::summary::SortedFiles;
use crate::parquet::cancel::{Cancellation, outliving_caller};
use crate::parquet::footer::row_count;

impl FileSort {
    /// Sorts the files. If it fails, or the future is dropped, the target stays as it was.
    pub async fn run(self) -> Result<SortedFiles> {
        outliving_caller(|cancellation| self.sort(cancellation)).await
    }

    /// The same, but `stop` cancels it. Unlike a dropped future, it then waits until its temporary
    /// files are gone, so that the process can exit. It succeeds if it was too late to stop.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<SortedFiles> {
        let (cancellation, is_wanted) = Cancellation::new();
        match future::select(Box::pin(self.sort(cancellation)), pin!(stop)).await {
            Either::Left((result, _)) => result,
            Either::Right(((), sort)) => {
                drop(is_wanted);
                sort.await
            }
        }
    }

    async fn sort(self, cancellation: Cancellation) -> Result<SortedFiles> {
        let started = Instant::now();
        let session = &session::for_planning(&self)?;
        let job = cancellation.guard(Job::plan(&self, session)).await?;
        let Job { source, target, .. } = &job;
        let (store, (folder, _)) = (target.location.store.clone(), target.for_writer()?);
        let (rows, replaces) = (job.columns.rows(), target.replaces());
        let source = source.clone();

        let (target, written, mut summary) = job.write(&self, session, &cancellation).await?;
        let paths = written
            .names
            .iter()
            .map(|name| folder.prefix().parts().chain(name.parts()).collect());
        let paths: Vec<Path> = paths.collect();
        let checks = async {
            check_rows(&*store, &paths, rows).await?;
            source.check_unchanged(session, replaces).await
        };
        if let Err(error) = cancellation.guard(checks).await {
            store
                .delete_stream(stream::iter(paths).map(Ok).boxed())
                .count()
                .await;
            return Err(error);
        }
        summary.files = target.commit(written.names, cancellation).await?;
        summary.time = started.elapsed();
        Ok(summary)
    }
}

/// Reads the footers of the new files back.
async fn check_rows(store: &dyn ObjectStore, files: &[Path], expected: usize) -> Result<()> {
    let rows_of = |path: Path| async move {
        let file = store.head(&path).await?;
        let footer = DFParquetMetadata::new(store, &file)
            .fetch_metadata()
            .await?;
        Result::<_>::Ok(row_count(&footer))
    };
    let counts = stream::iter(files.to_vec())
        .map(rows_of)
        .buffer_unordered(16);
    match counts
        .try_fold(0, |all, rows| future::ok(all + rows as usize))
        .await?
    {
        rows if rows == expected => Ok(()),
        rows => exec_err!(
            "the source's row groups list {expected} rows and the new files have {rows}, so the \
             target was left as it was"
        ),
    }
}
