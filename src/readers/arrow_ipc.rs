//! Arrow's own files, and its schemas inside Parquet.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::ipc;
use async_trait::async_trait;
use datafusion::common::{Result, not_impl_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::object_store::{ObjectMeta, ObjectStoreExt};

use super::reader::{Files, Reader, in_file};

/// Enough for the schema of some 10,000 columns.
const HEAD_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub struct ArrowReader;

#[async_trait]
impl Reader for ArrowReader {
    fn builtin(&self) -> Arc<dyn FileFormat> {
        Arc::new(ArrowFormat)
    }

    async fn schema(&self, files: Files<'_>) -> Result<SchemaRef> {
        for file in files.all {
            (check_file(files, file).await).map_err(|error| in_file(file, error))?;
        }
        (ArrowFormat.infer_schema(files.session, files.store, files.all)).await
    }
}

async fn check_file(files: Files<'_>, file: &ObjectMeta) -> Result<()> {
    let head = 0..file.size.min(HEAD_BYTES);
    let head = files.store.get_range(&file.location, head).await?;
    // A file is a stream after its magic and padding.
    let stream = head.strip_prefix(b"ARROW1").unwrap_or(&head);
    let padding = stream.iter().take_while(|&&byte| byte == 0).count();
    check_integers(&stream[padding..])
}

/// Refuses the schema `message` if it has Polars' 128-bit integers, on which Arrow panics.
pub fn check_integers(message: &[u8]) -> Result<()> {
    fn is_too_wide(field: ipc::Field) -> bool {
        field.type_as_int().is_some_and(|int| int.bitWidth() > 64)
            || field.children().into_iter().flatten().any(is_too_wide)
    }
    let too_wide = || {
        let has_prefix = message.starts_with(&[0xff; 4]);
        let message = ipc::root_as_message(message.get(if has_prefix { 8 } else { 0 }..)?).ok()?;
        let columns = message.header_as_schema()?.fields()?;
        columns.iter().find(|&column| is_too_wide(column))?.name()
    };
    match too_wide() {
        Some(name) => {
            not_impl_err!("the column '{name}' has 128-bit integers, for which Arrow has no type")
        }
        None => Ok(()),
    }
}
