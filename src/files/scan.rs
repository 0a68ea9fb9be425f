//! A table of exactly the files that were listed.
//!
//! It claims no order and no bounds, so a footer that is wrong about them changes no row.

use std::fmt;

use arrow::datatypes::{Fields, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::object_store::ObjectMeta;

use super::layout::FileConstant;
use crate::plan::Plan;
use crate::readers::parquet::ParquetReader;
use crate::readers::reader::{Files, Reader};

pub struct SourceTable {
    pub reader: ParquetReader,
    pub store_url: ObjectStoreUrl,
    pub files: Vec<ObjectMeta>,
    pub file_schema: SchemaRef,
    /// They follow the columns of the files.
    pub constants: Vec<FileConstant>,
    pub rows: usize,
    pub bytes: usize,
}

impl SourceTable {
    fn table_schema(&self) -> TableSchema {
        let constants = Fields::from_iter(self.constants.iter().map(|it| it.field.clone()));
        TableSchema::builder(self.file_schema.clone())
            .with_table_partition_cols(constants)
            .build()
    }
}

impl fmt::Debug for SourceTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("SourceTable").field(&self.files).finish()
    }
}

#[async_trait]
impl TableProvider for SourceTable {
    fn schema(&self) -> SchemaRef {
        self.table_schema().table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        let files = self.files.iter().enumerate().map(|(place, file)| {
            let values = self.constants.iter().map(|it| it.values[place].clone());
            let mut file = PartitionedFile::from(file.clone());
            file.partition_values = values.collect();
            file
        });
        let groups = FileGroup::from_iter(files).split_files(session.config().target_partitions());
        let statistics = Statistics::new_unknown(&self.schema())
            .with_num_rows(Precision::Exact(self.rows))
            .with_total_byte_size(Precision::Inexact(self.bytes));
        let source = self.reader.builtin().file_source(self.table_schema());
        let config = FileScanConfigBuilder::new(self.store_url.clone(), source)
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?;
        let (store, all) = (
            &session.runtime_env().object_store(&self.store_url)?,
            &self.files[..],
        );
        self.reader
            .scan(
                Files {
                    session,
                    store,
                    all,
                },
                config.build(),
            )
            .await
    }
}
