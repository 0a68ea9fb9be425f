//! The writer beside other people's tables and stores.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session as CatalogSession, TableProvider};
use datafusion::common::{Result, not_impl_err};
use datafusion::datasource::TableType;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::object_store::path::Path;
use datafusion::object_store::{self as store, MultipartUpload, ObjectStore};
use datafusion::physical_plan::ExecutionPlan;
use futures::stream::BoxStream;
use futures::{FutureExt, future};

use crate::files::Folder;
use crate::harness::{SORT, Session, numbers};

/// A table format, which commits the files that its sink reports.
#[derive(Debug)]
struct Committing(Arc<ParquetSink>, SchemaRef);

#[async_trait]
impl TableProvider for Committing {
    fn schema(&self) -> SchemaRef {
        self.1.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn CatalogSession,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        not_impl_err!("it is only written to")
    }

    async fn insert_into(
        &self,
        _: &dyn CatalogSession,
        input: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let order = input.properties().output_ordering().cloned();
        Ok(Arc::new(DataSinkExec::new(
            input,
            self.0.clone(),
            order.map(Into::into),
        )))
    }
}

#[tokio::test]
async fn a_table_provider_keeps_its_own_sink() {
    let (session, folder) = (Session::new().table(numbers(10)), Folder::new());
    let (url, schema) = (
        folder.path("").display().to_string(),
        numbers(10)[0][0].schema(),
    );
    let config = FileSinkConfig {
        table_paths: vec![ListingTableUrl::parse(&url).unwrap()],
        original_url: url,
        object_store_url: ObjectStoreUrl::local_filesystem(),
        file_group: Default::default(),
        output_schema: schema.clone(),
        table_partition_cols: vec![],
        insert_op: InsertOp::Append,
        keep_partition_by_columns: false,
        file_extension: "parquet".into(),
        file_output_mode: Default::default(),
    };
    let sink = Arc::new(ParquetSink::new(config, Default::default()));
    let table = Arc::new(Committing(sink.clone(), schema));
    session.ctx.register_table("lake", table).unwrap();
    session.on_gpu(&format!("INSERT INTO lake {SORT}")).await;
    assert_eq!((sink.written().len(), folder.files().len()), (1, 1));
}

/// A store that takes uploads in parts, and fails those that are shorter than the first.
#[derive(Clone, Debug, Default)]
struct LastPartFails {
    first_part: Arc<AtomicUsize>,
    is_open: Arc<AtomicBool>,
}

impl fmt::Display for LastPartFails {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a failing store")
    }
}

fn refusal<T>() -> store::Result<T> {
    let source = "the connection broke".into();
    Err(store::Error::Generic {
        store: "test",
        source,
    })
}

#[async_trait]
impl MultipartUpload for LastPartFails {
    fn put_part(&mut self, part: store::PutPayload) -> store::UploadPart {
        let length = part.content_length();
        let is_last = self.first_part.fetch_max(length, Ordering::Relaxed) > length;
        future::ready(if is_last { refusal() } else { Ok(()) }).boxed()
    }

    async fn complete(&mut self) -> store::Result<store::PutResult> {
        refusal()
    }

    async fn abort(&mut self) -> store::Result<()> {
        self.is_open.store(false, Ordering::Relaxed);
        Ok(())
    }
}

#[async_trait]
impl ObjectStore for LastPartFails {
    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: store::PutMultipartOptions,
    ) -> store::Result<Box<dyn MultipartUpload>> {
        self.is_open.store(true, Ordering::Relaxed);
        Ok(Box::new(self.clone()))
    }

    async fn put_opts(
        &self,
        _: &Path,
        _: store::PutPayload,
        _: store::PutOptions,
    ) -> store::Result<store::PutResult> {
        refusal()
    }

    async fn get_opts(&self, _: &Path, _: store::GetOptions) -> store::Result<store::GetResult> {
        refusal()
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, store::Result<Path>>,
    ) -> BoxStream<'static, store::Result<Path>> {
        paths
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, store::Result<store::ObjectMeta>> {
        Box::pin(futures::stream::empty())
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> store::Result<store::ListResult> {
        refusal()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: store::CopyOptions) -> store::Result<()> {
        refusal()
    }
}

#[tokio::test]
async fn an_upload_whose_last_part_fails_is_aborted() {
    let session = Session::new().set("datafusion.execution.objectstore_writer_buffer_size", 3000);
    let (session, failing) = (session.table(numbers(5000)), LastPartFails::default());
    let url = ObjectStoreUrl::parse("memory://").unwrap();
    session
        .ctx
        .register_object_store(url.as_ref(), Arc::new(failing.clone()));
    let error = session
        .error(&format!("COPY ({SORT}) TO 'memory:///o.parquet'"))
        .await;
    assert!(error.contains("the connection broke"), "{error}");
    assert_eq!(failing.first_part.load(Ordering::Relaxed), 3000);
    assert!(!failing.is_open.load(Ordering::Relaxed));
}
