//! What the reader of each file format implements.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DataFusionError, Result, Statistics};
use datafusion::datasource::file_format::{FileFormat, FileMeta};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::object_store::{ObjectMeta, ObjectStore};

use crate::plan::Plan;

/// What one format does differently from DataFusion's, for the files of one table.
#[async_trait]
pub trait Reader: Debug + Send + Sync {
    /// DataFusion's format, with the options as the user gave them.
    fn builtin(&self) -> Arc<dyn FileFormat>;

    async fn schema(&self, files: Files<'_>) -> Result<SchemaRef> {
        let builtin = self.builtin();
        builtin
            .infer_schema(files.session, files.store, files.all)
            .await
    }

    /// The statistics of the one file in `files`.
    async fn statistics(&self, _files: Files<'_>, schema: SchemaRef) -> Result<FileMeta> {
        Ok(FileMeta::new(Statistics::new_unknown(&schema)))
    }

    /// The files of the scan are in `files`, in order.
    async fn scan(&self, files: Files<'_>, config: FileScanConfig) -> Result<Plan> {
        self.builtin()
            .create_physical_plan(files.session, config)
            .await
    }

    /// Learns the dialect of the table's `files`, such as the delimiter, for an `INSERT` that adds
    /// one.
    async fn learn_dialect(&self, _files: Files<'_>) -> Result<()> {
        Ok(())
    }
}

/// Files, and the means to read them.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub session: &'a dyn Session,
    pub store: &'a Arc<dyn ObjectStore>,
    pub all: &'a [ObjectMeta],
}

/// `error`, with the name of the file.
pub fn in_file(file: &ObjectMeta, error: DataFusionError) -> DataFusionError {
    error.context(format!("cannot read /{}", file.location))
}
