//! The steps of a sort of files.

use std::pin::pin;
use std::time::Instant;

use datafusion::catalog::Session;
use datafusion::common::{Result, config_err, exec_err};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::{self, Either};
use futures::{StreamExt, TryStreamExt, stream};

use super::builder::FileSort;
use super::columns::SourceColumns;
use super::layout::Layout;
use super::memory::{self, MemoryPlan};
use super::output::Output;
use super::query::Query;
use super::scan::SourceTable;
use super::source::Source;
use super::spill::{self, SpillFolder};
use super::summary::SortedFiles;
use super::target::{NewData, Target};
use super::{cluster, codecs, resident, session};
use crate::SortReport;
use crate::parquet::budget::MIB;
use crate::parquet::cancel::{Cancellation, outliving_caller};
use crate::parquet::fields::without_metadata;
use crate::parquet::file_tasks::WrittenFiles;
use crate::parquet::footer::row_count;
use crate::readers::parquet::ParquetReader;
use crate::readers::reader::Files;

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

    fn check_arguments(&self) -> Result<()> {
        self.compression.as_deref().map(codecs::parse).transpose()?;
        match self.by.len() {
            0 => config_err!("by must name at least one column"),
            keys if self.cluster && !(2..=cluster::MAX_COLUMNS).contains(&keys) => {
                config_err!("cluster takes two to four columns, and by has {keys}")
            }
            _ if self
                .partition_by
                .iter()
                .flatten()
                .any(|name| name.starts_with('.')) =>
            {
                config_err!(
                    "partition_by cannot take a name that starts with '.': readers skip such folders"
                )
            }
            _ if self.row_group_rows == Some(0) => config_err!("row_group_rows must be at least 1"),
            _ if self.file_size.is_some_and(|bytes| bytes < 1024) => {
                config_err!("file_size is in bytes, and must be at least 1k")
            }
            _ if self.memory_limit.is_some_and(|bytes| bytes < MIB) => {
                config_err!("memory_limit is in bytes, and must be at least 1m")
            }
            _ => Ok(()),
        }
    }
}

/// A sort that nothing stands in the way of, as far as names and footers show.
struct Job {
    source: Source,
    reader: ParquetReader,
    columns: SourceColumns,
    layout: Layout,
    query: Query,
    memory: MemoryPlan,
    output: Output,
    target: Target,
}

impl Job {
    async fn plan(sort: &FileSort, session: &dyn Session) -> Result<Self> {
        sort.check_arguments()?;
        let mut target = Target::open(sort, session).await?;
        let mut source = Source::list(&sort.source, session).await?;
        let is_in_place = target.holds_source(&source);
        if is_in_place {
            source = source.without_links(session).await?;
        }
        target.check_apart_from(&source)?;

        let mut options = TableParquetOptions::default();
        options.global.skip_metadata = false;
        let (reader, root, all) = (
            ParquetReader::new(options),
            &source.roots[0],
            &source.files[..],
        );
        let columns = SourceColumns::read(
            &reader,
            Files {
                session,
                store: &root.store,
                all,
            },
        )
        .await?;

        let base = root.folder(&source.base(is_in_place.then_some(&target.location)))?;
        // With no rows there would be no folder, and so no trace of a partition column.
        let partition_by =
            if target.is_one_file || (columns.rows() == 0 && sort.partition_by.is_some()) {
                Some(&[][..])
            } else {
                sort.partition_by.as_deref()
            };
        let layout = Layout::new(&base, all, &columns.survey.schemas, partition_by)?;
        let query = Query::new(sort, &columns, &layout)?;
        let limit = sort.memory_limit.map_or_else(memory::default_limit, Ok)?;
        let memory = MemoryPlan::new(limit, &columns.survey.footers);
        let output = Output::new(sort, all, &columns, &query, &target, &memory)?;

        let names = query.columns.fields().iter().map(|column| column.name());
        let data = NewData {
            source: &source,
            columns: names
                .chain(layout.partition_names())
                .map(String::as_str)
                .collect(),
            schema: &columns.survey.schemas[0],
            is_in_place,
            layout: &layout,
        };
        target.prepare(data, session).await?;
        Ok(Self {
            source,
            reader,
            columns,
            layout,
            query,
            memory,
            output,
            target,
        })
    }

    /// Reads, sorts and writes. The summary lacks the files and the time.
    async fn write(
        self,
        sort: &FileSort,
        planning: &dyn Session,
        cancellation: &Cancellation,
    ) -> Result<(Target, WrittenFiles, SortedFiles)> {
        let Self {
            memory,
            query,
            target,
            ..
        } = self;
        let spills = SpillFolder::open(target.location.url.as_str(), target.parent())?;
        spill::allow_open_files(&memory);
        let _watch = sort
            .release_memory
            .map(|release| resident::watch(memory.limit, release));
        let (ctx, writing) = session::for_running(sort, planning.runtime_env(), &memory, &spills)?;
        let table = SourceTable {
            reader: self.reader,
            store_url: self.source.roots[0].url.object_store(),
            files: self.source.files,
            file_schema: without_metadata(&memory.as_read(&self.columns.schema)).into(),
            constants: vec![],
            rows: self.columns.rows(),
            bytes: memory.data_bytes,
        };
        drop(self.columns);
        let sorted = cancellation
            .guard(query.sorted(table, &ctx, &memory))
            .await?;
        let plan = sorted.create_physical_plan().await?;
        sort.progress.follow(&plan);

        let write = self
            .output
            .into_write(sort, &query, self.layout, &writing)?;
        let written = write
            .run(
                execute_stream(plan.clone(), ctx.task_ctx())?,
                cancellation.clone(),
            )
            .await?;
        let report = SortReport::of(&*plan);
        let summary = SortedFiles {
            rows: written.rows,
            files: vec![],
            bytes: written.bytes,
            time: Default::default(),
            gpu_rows: report.total("gpu_rows"),
            devices: report.devices.into_iter().collect(),
            fallback_reasons: report.fallback_reasons,
            spilled_bytes: spilled_bytes(&*plan),
        };
        Ok((target, written, summary))
    }
}

fn spilled_bytes(plan: &dyn ExecutionPlan) -> usize {
    let below = plan
        .children()
        .into_iter()
        .map(|child| spilled_bytes(&**child));
    plan.metrics()
        .and_then(|it| it.spilled_bytes())
        .unwrap_or(0)
        + below.sum::<usize>()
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
