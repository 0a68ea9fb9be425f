//! Reads a text file in blocks of whole lines, which can be surveyed side by side.

use bytes::{Bytes, BytesMut};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::object_store::{ObjectMeta, ObjectStoreExt};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::parquet::joined;
use crate::readers::reader::Files;

const BLOCK_BYTES: usize = 2 << 20;
const READ_BYTES: u64 = 8 << 20;

pub type Blocks = BoxStream<'static, Result<Bytes>>;

/// The text of `file`. Each block but the last ends with a line.
pub fn of(files: Files<'_>, file: &ObjectMeta, compression: FileCompressionType) -> Result<Blocks> {
    let (store, path, size) = (files.store.clone(), file.location.clone(), file.size);
    let read = move |start: u64| {
        let (store, path) = (store.clone(), path.clone());
        async move {
            Ok(store
                .get_range(&path, start..size.min(start + READ_BYTES))
                .await?)
        }
    };
    let stored = stream::iter((0..size).step_by(READ_BYTES as usize))
        .map(read)
        .buffered(4);
    let text = compression.convert_stream(stored.boxed())?.fuse();
    let blocks = stream::try_unfold((text, BytesMut::new()), |(mut text, mut held)| async {
        let mut searched = BLOCK_BYTES;
        loop {
            let past_block = held.get(searched..).unwrap_or_default();
            if let Some(end) = past_block.iter().position(|&byte| byte == b'\n') {
                return Ok(Some((
                    held.split_to(searched + end + 1).freeze(),
                    (text, held),
                )));
            }
            searched = searched.max(held.len());
            match text.try_next().await? {
                Some(more) => held.extend_from_slice(&more),
                None if held.is_empty() => return Ok(None),
                None => return Ok(Some((held.split().freeze(), (text, held)))),
            }
        }
    });
    Ok(blocks.boxed())
}

/// Runs `survey` on each block and its number, on every core. The results come in order.
pub fn survey_each<T: Send + 'static>(
    files: Files<'_>,
    blocks: Blocks,
    survey: impl Fn(usize, Bytes) -> Result<T> + Clone + Send + 'static,
) -> impl Stream<Item = Result<T>> + Send + Unpin + 'static {
    let start = move |(number, block): (usize, Result<Bytes>)| {
        let survey = survey.clone();
        let task = SpawnedTask::spawn(async move { survey(number, block?) });
        async move { joined(task.join().await) }
    };
    let threads = files.session.config().target_partitions();
    blocks.enumerate().map(start).buffered(2 * threads).boxed()
}

/// Fails unless `block` is UTF-8. UTF-16 without a mark is valid UTF-8 with many zero bytes.
pub fn check_encoding(block: &[u8]) -> Result<()> {
    match str::from_utf8(block).is_ok() && !block.iter().take(2).any(|&byte| byte == 0) {
        true => Ok(()),
        false => {
            exec_err!("its text encoding is not UTF-8. Save it as UTF-8, or convert it with iconv")
        }
    }
}
