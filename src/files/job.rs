//! Plans a sort of files, and runs it as far as the written files.

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::config::TableParquetOptions;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};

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
use super::target::{NewColumns, NewData, Target};
use super::{resident, session};
use crate::SortReport;
use crate::parquet::cancel::Cancellation;
use crate::parquet::fields::without_metadata;
use crate::parquet::file_tasks::WrittenFiles;
use crate::readers::parquet::ParquetReader;
use crate::readers::reader::Files;

/// A sort that nothing stands in the way of, as far as names and footers show.
pub struct Job {
    pub source: Source,
    reader: ParquetReader,
    pub columns: SourceColumns,
    layout: Layout,
    query: Query,
    memory: MemoryPlan,
    output: Output,
    pub target: Target,
}

impl Job {
    pub async fn plan(sort: &FileSort, session: &dyn Session) -> Result<Self> {
        sort.check_arguments()?;
        let mut target = Target::open(sort, session).await?;
        let mut source = Source::list(&sort.source, session).await?;
        let is_in_place = target.holds_source(&source);
        if is_in_place {
            source = source.without_links(session).await?;
        }
        target.check_apart_from(&source, is_in_place)?;

        let mut options = TableParquetOptions::default();
        options.global.skip_metadata = false;
        let (reader, root, all) = (
            ParquetReader::new(options).with_all_categories(),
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
            base: &base,
            columns: NewColumns {
                names: names
                    .chain(layout.partition_names())
                    .map(String::as_str)
                    .collect(),
                schema: &columns.schema,
                first_file: &all[0],
            },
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
    pub async fn write(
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
