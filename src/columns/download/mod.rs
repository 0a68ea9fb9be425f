//! Brings a [`DeviceBatch`] to the host as Arrow batches.

mod arrays;
mod copy;

use arrow::array::RecordBatch;

use self::arrays::{Downloaded, attach_text};
use super::gather::DeviceBatch;
use crate::Result;
use crate::device::Slab;

/// The batches lie in `slab`, which has the size that the gather planned. It waits for the gather.
pub(crate) fn download(mut gathered: DeviceBatch<'_>, mut slab: Slab) -> Result<Vec<RecordBatch>> {
    copy::copy_to_host(&mut gathered, slab.bytes_mut())?;
    let DeviceBatch {
        source,
        batches,
        slot,
        ..
    } = gathered;
    drop(slot);
    let texts = batches.iter().map(|(_, buffers)| {
        let arrays = source.arrays.iter().zip(buffers);
        let texts = arrays.map(|(array, at)| attach_text(source, array, at, slab.bytes_mut()));
        Vec::from_iter(texts)
    });
    let (texts, data) = (Vec::from_iter(texts), slab.freeze());

    let mut all = Vec::with_capacity(batches.len());
    for ((rows, buffers), texts) in batches.iter().zip(&texts) {
        let downloaded = Downloaded {
            source,
            buffers,
            texts,
            data: &data,
        };
        all.extend(downloaded.record_batches(*rows)?);
    }
    Ok(all)
}
