//! The file formats that wrap DataFusion's, and the names that choose among them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::parsers::CompressionTypeVariant;
use datafusion::common::stats::Precision;
use datafusion::common::{GetExt, Result, Statistics};
use datafusion::config::{ConfigFileType, TableOptions};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory, FileMeta};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileSinkConfig, FileSource,
};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::sorts::sort::SortExec;
use parking_lot::Mutex;

use super::arrow_ipc::ArrowReader;
use super::origin::{self, Origin, with_origins};
use super::parquet::ParquetReader;
use super::reader::{Files, Reader};
use super::text::{CsvReader, JsonReader};
use super::{listing, target};
use crate::parquet::fields::without_metadata;
use crate::parquet::notes::without_notes;
use crate::plan::Plan;
use crate::plan::write::{SortedSink, keeps_order_of, takes_writes};

pub const EXTENSIONS: [(&str, FormatKind); 7] = [
    ("parquet", FormatKind::Parquet),
    ("csv", FormatKind::Csv),
    ("tsv", FormatKind::Tsv),
    ("json", FormatKind::Json),
    ("ndjson", FormatKind::Json),
    ("jsonl", FormatKind::Json),
    ("arrow", FormatKind::Arrow),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FormatKind {
    Parquet,
    Csv,
    Tsv,
    Json,
    Arrow,
}

impl FormatKind {
    pub fn of(extension: &str) -> Option<Self> {
        let known = EXTENSIONS.iter().find(|(known, _)| *known == extension);
        known.map(|&(_, kind)| kind)
    }
}

/// What the end of a file's name says.
pub struct FileName {
    /// As it is written, such as `.CSV.gz`.
    pub ending: String,
    /// In lower case, such as `csv`.
    pub extension: String,
    pub compression: Option<CompressionTypeVariant>,
}

impl FileName {
    /// `None` unless the session has a format for it.
    pub fn of(path: &str, state: &SessionState) -> Option<Self> {
        let compression = Self::compression_of(path);
        let mut dots = path.rmatch_indices('.').map(|(at, _)| at);
        let ending = &path[dots.nth(usize::from(compression.is_some()))?..];
        let extension = ending.split('.').nth(1)?.to_lowercase();
        state.get_file_format_factory(&extension).map(|_| Self {
            ending: ending.into(),
            extension,
            compression,
        })
    }

    pub fn compression_of(path: &str) -> Option<CompressionTypeVariant> {
        let codec: CompressionTypeVariant = path.rsplit_once('.')?.1.parse().ok()?;
        codec.is_compressed().then_some(codec)
    }
}

#[derive(Clone, Debug)]
pub struct FormatFactory {
    extension: String,
    kind: FormatKind,
    roots: Vec<ListingTableUrl>,
    origins: Vec<Origin>,
}

impl FormatFactory {
    pub fn new(extension: &str, kind: FormatKind) -> Self {
        Self {
            extension: extension.into(),
            kind,
            roots: vec![],
            origins: vec![],
        }
    }

    /// The same for a table at these locations, whose hidden files it then skips.
    pub fn under(self, roots: Vec<ListingTableUrl>) -> Self {
        Self { roots, ..self }
    }

    /// The same for a `COPY` of columns that have these origins.
    pub fn copying(self, origins: Vec<Origin>) -> Self {
        Self { origins, ..self }
    }

    fn format(&self, mut options: TableOptions, has_delimiter: bool) -> Arc<dyn FileFormat> {
        if self.kind == FormatKind::Tsv && !has_delimiter {
            options.csv.delimiter = b'\t';
        }
        let reader: Box<dyn Reader> = match self.kind {
            FormatKind::Parquet => Box::new(ParquetReader::new(options.parquet)),
            FormatKind::Csv | FormatKind::Tsv => {
                Box::new(CsvReader::new(options.csv, has_delimiter))
            }
            FormatKind::Json => Box::new(JsonReader::new(options.json)),
            FormatKind::Arrow => Box::new(ArrowReader),
        };
        Arc::new(WrappedFormat {
            extension: self.extension.clone(),
            kind: self.kind,
            roots: self.roots.clone(),
            origins: self.origins.clone(),
            reader,
            description: Mutex::default(),
        })
    }
}

impl GetExt for FormatFactory {
    fn get_ext(&self) -> String {
        self.extension.clone()
    }
}

impl FileFormatFactory for FormatFactory {
    fn create(
        &self,
        session: &dyn Session,
        given: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        let mut options = session.default_table_options();
        options.set_config_format(match self.kind {
            FormatKind::Parquet => ConfigFileType::PARQUET,
            FormatKind::Csv | FormatKind::Tsv => ConfigFileType::CSV,
            FormatKind::Json => ConfigFileType::JSON,
            FormatKind::Arrow => return Ok(self.default()),
        });
        options.alter_with_string_hash_map(given)?;
        Ok(self.format(options, given.contains_key("format.delimiter")))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        self.format(TableOptions::default(), false)
    }
}

#[derive(Debug)]
struct WrappedFormat {
    extension: String,
    kind: FormatKind,
    roots: Vec<ListingTableUrl>,
    origins: Vec<Origin>,
    reader: Box<dyn Reader>,
    description: Mutex<Option<SchemaRef>>,
}

/// The schema of a table of Parquet files with their metadata, which the table's own lacks.
pub fn description_of(format: &Arc<dyn FileFormat>) -> Option<SchemaRef> {
    format
        .downcast_ref::<WrappedFormat>()?
        .description
        .lock()
        .clone()
}

/// Replaces that schema.
pub fn describe(format: &Arc<dyn FileFormat>, description: Schema) {
    if let Some(format) = format.downcast_ref::<WrappedFormat>() {
        *format.description.lock() = Some(description.into());
    }
}

impl WrappedFormat {
    fn is_data(&self, file: &ObjectMeta) -> bool {
        let selects = |root| listing::selects(root, &file.location);
        self.roots.is_empty() || self.roots.iter().any(selects)
    }

    /// Those of `files` that are data, in order.
    fn data<'a>(&self, files: impl Iterator<Item = &'a ObjectMeta>) -> Vec<ObjectMeta> {
        let mut data = Vec::from_iter(files.filter(|file| self.is_data(file)).cloned());
        data.sort_by(|a, b| a.location.cmp(&b.location));
        data
    }
}

#[async_trait]
impl FileFormat for WrappedFormat {
    fn get_ext(&self) -> String {
        self.extension.clone()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        Ok(self.get_ext() + &compression.get_ext())
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        self.reader.builtin().compression_type()
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        self.reader.builtin().file_source(schema)
    }

    async fn infer_schema(
        &self,
        session: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        files: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        let all = &self.data(files.iter());
        let schema = self
            .reader
            .schema(Files {
                session,
                store,
                all,
            })
            .await?;
        if self.kind != FormatKind::Parquet {
            return Ok(schema);
        }
        *self.description.lock() = Some(schema.clone());
        Ok(without_metadata(&schema).into())
    }

    async fn infer_stats(
        &self,
        session: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        file: &ObjectMeta,
    ) -> Result<Statistics> {
        let both = self.infer_stats_and_ordering(session, store, schema, file);
        Ok(both.await?.statistics)
    }

    async fn infer_stats_and_ordering(
        &self,
        session: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        file: &ObjectMeta,
    ) -> Result<FileMeta> {
        if !self.is_data(file) {
            let none = Statistics::new_unknown(&schema).with_num_rows(Precision::Exact(0));
            return Ok(FileMeta::new(none));
        }
        let all = std::slice::from_ref(file);
        self.reader
            .statistics(
                Files {
                    session,
                    store,
                    all,
                },
                schema,
            )
            .await
    }

    async fn create_physical_plan(
        &self,
        session: &dyn Session,
        mut config: FileScanConfig,
    ) -> Result<Plan> {
        for group in &mut config.file_groups {
            if !group.iter().all(|file| self.is_data(&file.object_meta)) {
                let data = group.iter().filter(|file| self.is_data(&file.object_meta));
                *group = FileGroup::new(data.cloned().collect());
            }
        }
        let store = &(session.runtime_env()).object_store(&config.object_store_url)?;
        let all = &self.data(
            config
                .file_groups
                .iter()
                .flat_map(FileGroup::iter)
                .map(|file| &file.object_meta),
        );
        self.reader
            .scan(
                Files {
                    session,
                    store,
                    all,
                },
                config,
            )
            .await
    }

    async fn create_writer_physical_plan(
        &self,
        input: Plan,
        session: &dyn Session,
        mut config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Plan> {
        // The query's own ORDER BY, not an order that its source happens to have.
        if keeps_order_of(&input, |node| node.is::<SortExec>()) {
            target::check_directory_is_new(session, &config).await?;
        }
        if config.output_schema.fields().is_empty() {
            // `COPY (FROM t)` would write an empty file.
            return datafusion::common::plan_err!(
                "the query has no columns. Start it with SELECT *"
            );
        }
        let store = &(session.runtime_env()).object_store(&config.object_store_url)?;
        let all = &self.data(config.file_group.iter().map(|file| &file.object_meta));
        self.reader
            .learn_dialect(Files {
                session,
                store,
                all,
            })
            .await?;

        let mut origins = self.origins.clone();
        // An INSERT has no URL of its own. Its file is to be like the table's others.
        if config.original_url.is_empty() {
            let description = self.description.lock().clone();
            let fields = description.map_or(config.output_schema.fields().clone(), |it| {
                it.fields().clone()
            });
            origins = origin::of_columns(&config.output_schema, &Schema::new(fields).into());
            if let Some(compression) = self.compression_type() {
                config.file_extension = self.get_ext_with_compression(&compression)?;
            }
        }
        let noted = with_origins(&config.output_schema, &origins)?;
        config.output_schema = Arc::new(without_notes(&noted)?);
        let builtin = self.reader.builtin();
        let plan = builtin
            .create_writer_physical_plan(input, session, config.clone(), order)
            .await?;
        if self.kind == FormatKind::Parquet {
            config.output_schema = noted.into();
        }
        // Our sink takes unsorted rows too: it applies the notes, and a failure spoils no file.
        if takes_writes(session.config_options())
            && let Some(write) = plan.downcast_ref::<DataSinkExec>()
            && let Some(sink) = SortedSink::new(write, config)
        {
            return Ok(sink.over(write.input()));
        }
        Ok(plan)
    }
}
