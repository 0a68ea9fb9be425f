//! Parquet: DataFusion's reader, over footers from which unreliable statistics and orderings are
//! removed.

mod categories;
mod ordering;
mod schema;
mod statistics;
mod times;
pub mod unify;

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, internal_datafusion_err, not_impl_err};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::file_format::parquet::{ParquetFormat, transform_schema_to_view};
use datafusion::datasource::file_format::{FileFormat, FileMeta};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::object_store::ObjectMeta;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

pub use self::categories::DECLARED_ORDERED;
use self::categories::Dictionaries;
pub use self::statistics::is_ours;
use self::times::TimeColumns;
use super::range_index::drop_foreign_range;
use super::reader::{Files, Reader, in_file};
use crate::parquet::footer::{Corrected, CorrectingReaders, Footer, row_count};
use crate::plan::Plan;

#[derive(Debug)]
pub struct ParquetReader {
    options: TableParquetOptions,
    /// Set once the table's files have been seen.
    times: OnceLock<TimeColumns>,
    reads_all_categories: bool,
}

/// What the footers and the dictionary pages of a table's files say.
pub struct Survey {
    /// As the files have them, with nothing corrected.
    pub footers: Vec<Footer>,
    /// Each file's own. Its columns are marked for [`Self::with_categories`].
    pub schemas: Vec<Schema>,
    dictionaries: Vec<Dictionaries>,
}

impl Survey {
    /// `table`, which unifies the schemas, with a note of each column's categories.
    pub fn with_categories(&self, table: &Schema) -> Result<Schema> {
        categories::noted(table, &self.dictionaries)
    }

    /// The first file that has categories for `column`, and the first whose categories differ.
    pub fn files_with_categories(&self, column: &str) -> Vec<usize> {
        let each = self.dictionaries.iter().enumerate();
        let mut each = each.filter_map(|(file, all)| Some((file, all.get(column)?)));
        let first = each.next();
        let other = each.find(|(_, other)| first.is_some_and(|(_, first)| first != *other));
        first
            .into_iter()
            .chain(other)
            .map(|(file, _)| file)
            .collect()
    }
}

impl ParquetReader {
    pub fn new(options: TableParquetOptions) -> Self {
        let times = OnceLock::new();
        Self {
            options,
            times,
            reads_all_categories: false,
        }
    }

    /// Also notes the categories of a pandas column that has very many, in no order.
    pub fn with_all_categories(self) -> Self {
        Self {
            reads_all_categories: true,
            ..self
        }
    }

    fn options(&self, times: Option<&TimeColumns>) -> TableParquetOptions {
        let mut options = self.options.clone();
        let unit = times.and_then(|times| times.int96_unit().ok());
        (options.global.coerce_int96)
            .get_or_insert_with(|| unit.unwrap_or(times::MICROSECONDS).into());
        options
    }

    /// Only DataFusion's format knows how to get the keys. Its scan still gets corrected footers.
    fn is_encrypted(&self) -> bool {
        let crypto = &self.options.crypto;
        crypto.file_decryption.is_some() || crypto.factory_id.is_some()
    }

    /// The file's own footer, and the corrected one.
    async fn footers(&self, files: Files<'_>, file: &ObjectMeta) -> Result<(Footer, Footer)> {
        let cache = files
            .session
            .runtime_env()
            .cache_manager
            .get_file_metadata_cache();
        let footer = DFParquetMetadata::new(files.store.as_ref(), file)
            .with_metadata_size_hint(self.options.global.metadata_size_hint)
            .with_file_metadata_cache(Some(cache));
        let own = footer.fetch_metadata().await?;
        Ok((own.clone(), corrected(own)?))
    }

    /// Also fixes the unit in which this reader returns INT96.
    pub async fn survey_table(&self, files: Files<'_>) -> Result<Survey> {
        let (footers, dictionaries, times) = self.survey_all(files).await?;
        let options = self.options(Some(self.times.get_or_init(|| times)));
        let schemas = footers
            .iter()
            .map(|(_, corrected)| schema::of_file(corrected, &options.global));
        let schemas = schemas.collect::<Result<_>>()?;
        let footers = footers.into_iter().map(|(own, _)| own).collect();
        Ok(Survey {
            footers,
            schemas,
            dictionaries,
        })
    }

    async fn survey(
        &self,
        files: Files<'_>,
        file: &ObjectMeta,
    ) -> Result<((Footer, Footer), (Dictionaries, TimeColumns))> {
        let (own, corrected) = self.footers(files, file).await?;
        let dictionaries =
            categories::read(files.store, file, &corrected, self.reads_all_categories).await?;
        let times = TimeColumns::of(files.store, file, &own, &TimeColumns::default()).await?;
        Ok(((own, corrected), (dictionaries, times)))
    }

    async fn survey_all(
        &self,
        files: Files<'_>,
    ) -> Result<(Vec<(Footer, Footer)>, Vec<Dictionaries>, TimeColumns)> {
        let read = |file| {
            self.survey(files, file)
                .map_err(|error| in_file(file, error))
                .boxed()
        };
        let options = &files.session.config_options().execution;
        let reads = stream::iter(Vec::from_iter(files.all.iter().map(read)));
        let reads = reads.buffered(options.meta_fetch_concurrency.get());
        let (footers, (dictionaries, times)): (Vec<_>, (_, Vec<_>)) = reads.try_collect().await?;
        let mut times = times
            .into_iter()
            .fold(TimeColumns::default(), TimeColumns::and);
        if self.options.global.coerce_int96.is_none() {
            for (file, (own, _)) in files.all.iter().zip(&footers) {
                if times.has_nanoseconds() && times::is_sparks(own) {
                    let more = TimeColumns::of(files.store, file, own, &times).await;
                    times = times.and(more.map_err(|error| in_file(file, error))?);
                }
            }
            times.int96_unit()?;
        }
        Ok((footers, dictionaries, times))
    }
}

fn check_intervals(times: &TimeColumns, config: &FileScanConfig) -> Result<()> {
    let scanned = config.projected_schema()?;
    match (times.months.iter()).find(|name| scanned.index_of(name).is_ok()) {
        Some(name) => not_impl_err!(
            "the column '{name}' has intervals of months, which Arrow's Parquet reader would drop"
        ),
        None => Ok(()),
    }
}

fn corrected(footer: Footer) -> datafusion::parquet::errors::Result<Footer> {
    schema::with_corrected_types(statistics::trusted(footer)?)
}

#[async_trait]
impl Reader for ParquetReader {
    fn builtin(&self) -> Arc<dyn FileFormat> {
        Arc::new(ParquetFormat::new().with_options(self.options(self.times.get())))
    }

    async fn schema(&self, files: Files<'_>) -> Result<SchemaRef> {
        if self.is_encrypted() {
            let builtin = ParquetFormat::new()
                .with_options(self.options(None))
                .with_skip_metadata(true);
            return builtin
                .infer_schema(files.session, files.store, files.all)
                .await;
        }
        let mut survey = self.survey_table(files).await?;
        for (schema, footer) in survey.schemas.iter_mut().zip(&survey.footers) {
            let rows = (files.all.len() == 1).then(|| row_count(footer));
            drop_foreign_range(&mut schema.metadata, rows);
        }
        let schema = survey.with_categories(&schema::of_table(files.all, &survey.schemas)?)?;
        Ok(Arc::new(
            match self.options.global.schema_force_view_types {
                true => transform_schema_to_view(&schema),
                false => schema,
            },
        ))
    }

    async fn statistics(&self, files: Files<'_>, schema: SchemaRef) -> Result<FileMeta> {
        let file = &files.all[0];
        if self.is_encrypted() {
            let builtin = self.builtin();
            let all = builtin
                .infer_stats(files.session, files.store, schema.clone(), file)
                .await?;
            return Ok(FileMeta::new(
                Statistics::new_unknown(&schema).with_num_rows(all.num_rows),
            ));
        }
        let (_, footer) = self
            .footers(files, file)
            .await
            .map_err(|error| in_file(file, error))?;
        let meta = FileMeta::new(statistics::of_file(&footer, &schema)?);
        Ok(meta.with_ordering(ordering::of_file(&footer, &schema)))
    }

    async fn scan(&self, files: Files<'_>, mut config: FileScanConfig) -> Result<Plan> {
        // A table with declared columns has not looked at its files.
        let surveyed = match self.times.get().is_none() && !self.is_encrypted() {
            true => Some(self.survey_all(files).await?.2),
            false => None,
        };
        let times = self.times.get().or(surveyed.as_ref());
        times.map_or(Ok(()), |times| check_intervals(times, &config))?;
        drop_orders_that_nulls_break(&mut config);
        for group in &mut config.file_groups {
            for index in 0..group.len() {
                group[index].extensions.insert(Corrected);
            }
        }
        let builtin = ParquetFormat::new().with_options(self.options(times));
        let builtin = builtin.create_physical_plan(files.session, config).await?;
        let scan = builtin.downcast_ref::<DataSourceExec>();
        let scan = scan.and_then(|scan| scan.downcast_to_file_source::<ParquetSource>());
        let scan = scan.and_then(|(config, source)| {
            let readers =
                CorrectingReaders::around(source.parquet_file_reader_factory()?, corrected);
            let source = source.clone().with_parquet_file_reader_factory(readers);
            Some(FileScanConfigBuilder::from(config.clone()).with_source(Arc::new(source)))
        });
        let scan = scan.ok_or_else(|| internal_datafusion_err!("not a scan of Parquet"))?;
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}

/// Drops an ordering whose keys may be null. DataFusion takes sorted files to follow each other if
/// their bounds do, and bounds leave out nulls.
fn drop_orders_that_nulls_break(config: &mut FileScanConfig) {
    let chains = config.file_groups.iter().filter(|group| group.len() > 1);
    let files = Vec::from_iter(chains.flat_map(|group| group.iter()));
    let may_have_nulls = |column: usize| {
        files.iter().any(|file| {
            let statistics = file.statistics.as_ref();
            let statistics = statistics.and_then(|all| all.column_statistics.get(column));
            statistics.is_none_or(|column| column.null_count != Precision::Exact(0))
        })
    };
    config.output_ordering.retain(|order| {
        let keys = order.iter().map(|key| &key.expr);
        let mut columns = keys.flat_map(datafusion::physical_expr::utils::collect_columns);
        !columns.any(|column| may_have_nulls(column.index()))
    });
}
