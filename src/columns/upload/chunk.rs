//! Consecutive batches as one block of device memory.

use std::sync::Arc;

use super::arena::Arena;
use super::part::{OutgoingPart, UploadedPart};
use super::writer::UploadWriter;
use crate::Result;
use crate::device::{DeviceBuffer, StagingRing, Stream};

pub(crate) struct DeviceChunk {
    pub(in crate::columns) rows: usize,
    /// Its share of the slab. Narrowed columns leave the end of that unused.
    pub(in crate::columns) bytes: usize,
    pub(in crate::columns) parts: Vec<UploadedPart>,
    pub(in crate::columns) slab: Arc<DeviceBuffer<u8>>,
    pub sent_bytes: usize,
}

impl DeviceChunk {
    /// Queues the upload of `rows` rows on `stream`. The host's arrays are free when it returns.
    pub fn upload(
        stream: &Stream,
        ring: &StagingRing,
        arena: &Arena,
        rows: usize,
        parts: Vec<OutgoingPart>,
    ) -> Result<Self> {
        let bytes = parts.iter().map(|part| part.max_bytes).sum();
        let (slab, start) = arena.allocate(stream, bytes)?;
        let address = slab.read_on(stream)?;
        let mut slot = ring.acquire()?;
        let mut writer = UploadWriter::new(&mut slot, stream, &slab, start);
        let parts = parts
            .into_iter()
            .map(|part| part.write(&mut writer, address));
        let parts = parts.collect::<Result<_>>()?;
        let sent_bytes = writer.flush()? - start;
        Ok(Self {
            rows,
            bytes,
            parts,
            slab,
            sent_bytes,
        })
    }
}
