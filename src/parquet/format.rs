//! What all the files of one write have in common.

use std::io;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use datafusion::config::{ParquetOptions, TableParquetOptions};
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
};
use datafusion::parquet::file::metadata::SortingColumn;
use datafusion::parquet::file::properties::{WriterPropertiesBuilder, WriterPropertiesPtr};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::expressions::Column;

use super::notes::{self, CategoryNote};
use super::pages::Pages;
use super::statistics::ViewStatistics;
use super::stored;

/// How `created_by` starts. It tells our readers that the bounds of floats hide no NaN, and that
/// `sorting_columns` hold from one row group to the next.
pub const WRITER_NAME: &str = "datafusion-gpu-sort version";

pub struct WriteFormat {
    /// The input columns that go into the files. The others are in the directory names.
    pub columns: Vec<usize>,
    /// Of those columns, as they are stored.
    pub schema: SchemaRef,
    pub categories: Vec<Option<CategoryNote>>,
    pub properties: WriterPropertiesPtr,
    pub view_statistics: ViewStatistics,
    root: TypePtr,
}

impl WriteFormat {
    pub fn new(
        config: &FileSinkConfig,
        options: &TableParquetOptions,
        keys: &Option<LexOrdering>,
    ) -> Result<Self> {
        let columns = stored_columns(config)?;
        if options.global.max_row_group_size == 0 {
            return plan_err!("max_row_group_size must be at least 1");
        }
        let mut input = config.output_schema().project(&columns)?;
        // An INSERT has the table's schema, and may bring new categories.
        if config.original_url.is_empty() {
            input = notes::without_categories(&input)?;
        }
        let noted = stored::schema(&input, !config.file_group.is_empty())?;
        let parquet = stored::parquet_schema(&noted)?;
        let metadata = notes::without_notes(&input)?.metadata;
        let schema = Arc::new(notes::without_notes(&noted)?.with_metadata(metadata));

        let mut options = options.clone();
        if options.global.created_by == ParquetOptions::default().created_by {
            options.global.created_by = format!("{WRITER_NAME} {}", env!("CARGO_PKG_VERSION"));
        }
        for (key, value) in schema
            .metadata()
            .iter()
            .filter(|_| notes::has_footer(&input))
        {
            let entry = options.key_value_metadata.entry(key.clone());
            entry.or_insert_with(|| Some(value.clone()));
        }
        let declared = Arc::new(stored::without_views(&schema)?);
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
            root: parquet.root_schema_ptr(),
        })
    }

    pub fn file_writer(&self, pages: Pages) -> Result<SerializedFileWriter<Pages>> {
        let (root, properties) = (self.root.clone(), self.properties.clone());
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
        let root = Type::group_type_builder(self.root.name())
            .with_fields(vec![self.root.get_fields()[column].clone()])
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
        let mut leaves = 0..stored.num_columns();
        let leaf = leaves.find(|&leaf| stored.get_column_root_idx(leaf) == column);
        let Some(leaf) = leaf.filter(|_| !schema.field(column).data_type().is_nested()) else {
            break;
        };
        sorting.push(SortingColumn {
            column_idx: leaf as i32,
            descending: key.options.descending,
            nulls_first: key.options.nulls_first,
        });
    }
    sorting
}
