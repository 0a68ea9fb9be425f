//! What all the files of one write have in common.

use std::io;
use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use datafusion::config::{ParquetOptions, TableParquetOptions};
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
};
use datafusion::parquet::file::metadata::SortingColumn;
use datafusion::parquet::file::properties::{
    WriterProperties, WriterPropertiesBuilder, WriterPropertiesPtr,
};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::expressions::Column;

use super::fields::{leaf_range, map_columns};
use super::notes::{self, CategoryNote};
use super::pages::Pages;
use super::statistics::ViewStatistics;
use super::{int96, stored};

/// How `created_by` starts. It tells our readers that the bounds of floats hide no NaN, and that
/// `sorting_columns` hold from one row group to the next.
pub const WRITER_NAME: &str = "datafusion-gpu-sort version";

pub struct WriteFormat {
    /// The input columns that go into the files. The others are in the directory names.
    pub columns: Vec<usize>,
    /// Of those columns, as the encoder takes them.
    pub schema: SchemaRef,
    pub categories: Vec<Option<CategoryNote>>,
    pub properties: WriterPropertiesPtr,
    pub view_statistics: ViewStatistics,
    /// The schema of the files.
    pub stored: SchemaDescriptor,
    /// The same, with a stand-in for each INT96 leaf.
    encoded: TypePtr,
}

impl WriteFormat {
    /// The format of a `COPY` or an `INSERT`.
    pub fn new(
        config: &FileSinkConfig,
        options: &TableParquetOptions,
        keys: &Option<LexOrdering>,
    ) -> Result<Self> {
        let columns = stored_columns(config)?;
        let mut input = config.output_schema().project(&columns)?;
        // An INSERT has the table's schema, and may bring new categories.
        if config.original_url.is_empty() {
            input = notes::without_categories(&input)?;
        }
        let noted = stored::schema(&input, !config.file_group.is_empty())?;
        let declared = notes::without_notes(&stored::without_views(&noted)?)?;
        let mut options = options.clone();
        for (key, value) in declared
            .metadata()
            .iter()
            .filter(|_| notes::has_footer(&noted))
        {
            let entry = options.key_value_metadata.entry(key.clone());
            entry.or_insert_with(|| Some(value.clone()));
        }
        Self::of(columns, &noted, declared, options, keys)
    }

    /// `noted` is the [stored schema](stored::schema) of the input's `columns`. The files declare
    /// the schema `declared`, which has no notes and may have other layouts for strings.
    pub fn of(
        columns: Vec<usize>,
        noted: &Schema,
        declared: Schema,
        mut options: TableParquetOptions,
        keys: &Option<LexOrdering>,
    ) -> Result<Self> {
        if options.global.max_row_group_size == 0 {
            return plan_err!("max_row_group_size must be at least 1");
        }
        let parquet = stored::parquet_schema(noted)?;
        let encoded = map_columns(noted, int96::stand_in)?;
        let schema = Arc::new(notes::without_notes(&encoded)?);

        if options.global.created_by == ParquetOptions::default().created_by {
            options.global.created_by = format!("{WRITER_NAME} {}", env!("CARGO_PKG_VERSION"));
        }
        let declared = Arc::new(declared);
        if !options.global.skip_arrow_metadata {
            options.arrow_schema(&declared);
        }
        let sorting = keys
            .as_ref()
            .map(|keys| sorting_columns(keys, &columns, &schema, &parquet));
        let properties = WriterPropertiesBuilder::try_from(&options)?
            .set_sorting_columns(sorting.filter(|sorting| !sorting.is_empty()));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(options.global.skip_arrow_metadata);
        // Arrow's writer completes the file's metadata.
        let model = ArrowWriter::try_new_with_options(io::sink(), declared, options)?;
        let (model, _) = model.into_serialized_writer()?;
        Ok(Self {
            view_statistics: ViewStatistics::new(&schema, model.properties()),
            categories: noted
                .fields()
                .iter()
                .map(|field| CategoryNote::of(field))
                .collect(),
            columns,
            schema,
            properties: model.properties().clone(),
            stored: parquet,
            encoded: stored::parquet_schema(&encoded)?.root_schema_ptr(),
        })
    }

    pub fn set_properties(&mut self, properties: WriterProperties) {
        self.view_statistics = ViewStatistics::new(&self.schema, &properties);
        self.properties = Arc::new(properties);
    }

    /// The part of the input's `column_bytes` that goes into the files.
    pub fn stored_bytes(&self, column_bytes: &[usize]) -> usize {
        self.columns
            .iter()
            .map(|&column| column_bytes[column])
            .sum()
    }

    /// The length of the longest list of categories. Every row group stores it whole.
    pub fn max_categories(&self) -> usize {
        self.categories
            .iter()
            .flatten()
            .map(|note| note.values.len())
            .max()
            .unwrap_or(0)
    }

    pub fn stored_leaves(&self, column: usize) -> &[ColumnDescPtr] {
        &self.stored.columns()[leaf_range(&self.stored, column)]
    }

    pub fn file_writer(&self, pages: Pages) -> Result<SerializedFileWriter<Pages>> {
        let (root, properties) = (self.stored.root_schema_ptr(), self.properties.clone());
        Ok(SerializedFileWriter::new(pages, root, properties)?)
    }

    /// A writer for each leaf of one column, whose pages are bound for `pages`.
    ///
    /// Parquet makes the writers of a whole row group at once, so this uses a file of that column.
    pub fn leaf_writers(
        &self,
        column: usize,
        properties: &WriterPropertiesPtr,
        pages: Pages,
    ) -> Result<Vec<ArrowColumnWriter>> {
        let root = Type::group_type_builder(self.encoded.name())
            .with_fields(vec![self.encoded.get_fields()[column].clone()])
            .build()?;
        let file = SerializedFileWriter::new(io::sink(), root.into(), properties.clone())?;
        let schema = Schema::new([self.schema.fields()[column].clone()]);
        Ok(ArrowRowGroupWriterFactory::new(&file, schema.into())
            .with_page_store_factory(Arc::new(pages))
            .create_column_writers(0)?)
    }
}

/// The input columns that go into the files.
pub fn stored_columns(config: &FileSinkConfig) -> Result<Vec<usize>> {
    let input = config.output_schema();
    let is_stored = |&column: &usize| {
        let mut partitions = config.table_partition_cols.iter();
        config.keep_partition_by_columns
            || partitions.all(|(name, _)| name != input.field(column).name())
    };
    let columns: Vec<_> = (0..input.fields().len()).filter(is_stored).collect();
    match columns.is_empty() {
        true => plan_err!("a file needs a column that is not in PARTITIONED BY"),
        false => Ok(columns),
    }
}

/// The leading keys that Parquet can name. It counts leaves, not columns.
fn sorting_columns(
    keys: &LexOrdering,
    columns: &[usize],
    schema: &Schema,
    stored: &SchemaDescriptor,
) -> Vec<SortingColumn> {
    let mut sorting = vec![];
    for key in keys.iter() {
        let Some(input) = key.expr.downcast_ref().map(Column::index) else {
            break;
        };
        // A partition column has one value in a file.
        let Ok(column) = columns.binary_search(&input) else {
            continue;
        };
        if schema.field(column).data_type().is_nested() {
            break;
        }
        sorting.push(SortingColumn {
            column_idx: leaf_range(stored, column).start as i32,
            descending: key.options.descending,
            nulls_first: key.options.nulls_first,
        });
    }
    sorting
}
