//! Sets up the writer, so that its files are like the source's.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, config_err};
use datafusion::config::TableParquetOptions;
use datafusion::datasource::physical_plan::{FileOutputMode, FileSinkConfig};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::object_store::ObjectMeta;

use super::builder::FileSort;
use super::codecs;
use super::columns::SourceColumns;
use super::footer_entries::FooterEntries;
use super::layout::Layout;
use super::memory::MemoryPlan;
use super::query::Query;
use super::target::Target;
use crate::parquet::budget::MIB;
use crate::parquet::format::WriteFormat;
use crate::parquet::notes::CategoryNote;
use crate::parquet::partitions::Partitioner;
use crate::parquet::write::ParquetWrite;
use crate::parquet::{notes, stored};

const DEFAULT_FILE_BYTES: usize = 512 * MIB;
const DEFAULT_ROW_GROUP_ROWS: usize = 1 << 20;
/// Clustering prunes little among few row groups.
const CLUSTERED_ROW_GROUPS: usize = 256;
const MIN_CLUSTERED_ROWS: usize = 1 << 15;
const MAX_ROW_GROUPS: usize = i16::MAX as usize;
/// The usual 64 bytes would give the same bounds to all keys that have a long prefix in common.
const BOUND_BYTES: usize = 1024;

pub struct Output {
    format: WriteFormat,
    partitioner: Partitioner,
    config: FileSinkConfig,
}

impl Output {
    /// Refuses what cannot be written. It creates no file.
    pub fn new(
        sort: &FileSort,
        files: &[ObjectMeta],
        source: &SourceColumns,
        query: &Query,
        target: &Target,
        memory: &MemoryPlan,
    ) -> Result<Self> {
        let columns = query.stored_columns();
        if columns.is_empty() {
            return config_err!("a file needs a column that is not in partition_by");
        }
        let stored = query.columns.project(&columns)?;
        let entries = FooterEntries::merge(
            files,
            &source.survey,
            &stored,
            &sort.drop_metadata,
            target.is_one_file,
        )?;
        // The writer takes categories in either form.
        let as_encoded = memory.as_read(&stored);
        let pairs = stored.fields().iter().zip(as_encoded.fields());
        let as_encoded =
            pairs.map(|(own, read)| CategoryNote::of(own).map_or(read, |_| own).clone());
        let noted = stored::schema(&Schema::new(Vec::from_iter(as_encoded)), false)?;
        let declared = notes::without_notes(&stored::schema(&stored, false)?)?
            .with_metadata(entries.in_schema);
        let mut options = TableParquetOptions {
            key_value_metadata: entries.in_footer,
            ..Default::default()
        };
        options.global.skip_arrow_metadata = !entries.has_schema;
        let mut format = WriteFormat::of(columns, &noted, declared, options, &query.ordering()?)?;

        let chosen = sort.compression.as_deref().map(codecs::parse).transpose()?;
        let mut properties = format.properties.as_ref().clone().into_builder();
        let row_group_rows = row_group_rows(sort, source.rows(), &format);
        if target.is_one_file && source.rows() / row_group_rows >= MAX_ROW_GROUPS {
            return config_err!(
                "a file holds at most {MAX_ROW_GROUPS} row groups. Raise row_group_rows, or sort to a folder"
            );
        }
        properties = properties.set_max_row_group_row_count(Some(row_group_rows));
        properties = codecs::as_in_source(properties, &format, &source.survey.footers, chosen)?;
        for key in &query.keys {
            let column = query.columns.field_with_name(&key.name)?;
            if !column.data_type().is_primitive() {
                properties = properties
                    .set_statistics_truncate_length(Some(BOUND_BYTES))
                    .set_column_index_truncate_length(Some(BOUND_BYTES));
            }
            if notes::is_int96(column) {
                log::warn!(
                    "'{}' stays INT96, which has no bounds for readers to skip rows by. COPY converts it",
                    key.name
                );
            }
        }
        format.set_properties(properties.build());

        let config = sink_config(memory.as_read(&query.output_schema()), query, target)?;
        Ok(Self {
            format,
            partitioner: Partitioner::new(&config)?,
            config,
        })
    }

    pub fn into_write(
        self,
        sort: &FileSort,
        query: &Query,
        layout: Layout,
        context: &TaskContext,
    ) -> Result<ParquetWrite> {
        let (mut partitioner, mut first_directory) = (self.partitioner, Default::default());
        if let Layout::Kept { directories, .. } = layout {
            first_directory = directories[0].clone();
            partitioner = partitioner.with_directories(directories);
        }
        let mut write = ParquetWrite::new(
            &self.config,
            context,
            self.format,
            partitioner,
            query.ordering()?,
        )?;
        if !write.destination.is_one_file {
            write.file_bytes = Some(sort.file_size.unwrap_or(DEFAULT_FILE_BYTES));
            // It keeps the schema.
            write.destination.directory_if_empty = Some(first_directory);
        }
        Ok(write)
    }
}

fn row_group_rows(sort: &FileSort, rows: usize, format: &WriteFormat) -> usize {
    let for_clusters = (rows / CLUSTERED_ROW_GROUPS)
        .max(MIN_CLUSTERED_ROWS)
        .max(8 * format.max_categories());
    let default = if sort.cluster {
        for_clusters.min(DEFAULT_ROW_GROUP_ROWS)
    } else {
        DEFAULT_ROW_GROUP_ROWS
    };
    sort.row_group_rows.unwrap_or(default)
}

fn sink_config(rows: Schema, query: &Query, target: &Target) -> Result<FileSinkConfig> {
    let (url, extension) = target.for_writer()?;
    Ok(FileSinkConfig {
        original_url: url.to_string(),
        object_store_url: url.object_store(),
        file_group: Default::default(),
        table_paths: vec![url],
        output_schema: Arc::new(rows),
        table_partition_cols: query
            .partition_by
            .iter()
            .map(|name| (name.clone(), DataType::Null))
            .collect(),
        insert_op: InsertOp::Append,
        keep_partition_by_columns: false,
        file_extension: extension.into(),
        file_output_mode: match target.is_one_file {
            true => FileOutputMode::SingleFile,
            false => FileOutputMode::Directory,
        },
    })
}
