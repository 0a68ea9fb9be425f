//! Consecutive batches as one block of device memory.

use std::sync::Arc;

use super::column::{ChunkColumn, Outgoing};
use super::{Arena, Writer};
use crate::Result;
use crate::device::DeviceBuffer;
use crate::engine::context::SortContext;
use crate::engine::gpu::Card;
use crate::engine::host::HostRows;

pub(crate) struct DeviceChunk {
    pub(super) rows: usize,
    /// Its share of the slab. Narrowed columns leave the end of that unused.
    pub(super) bytes: usize,
    pub(super) columns: Vec<ChunkColumn>,
    pub(super) slab: Arc<DeviceBuffer<u8>>,
    /// The same rows, if some columns are gathered on the host.
    pub(super) host: Option<Arc<HostRows>>,
}

impl DeviceChunk {
    /// Queues the upload on the card's upload stream. The host's rows are free when it returns.
    pub fn upload(
        context: &SortContext,
        card: &Card,
        arena: &Arena,
        host: &Arc<HostRows>,
    ) -> Result<Self> {
        let layout = &context.layout;
        let columns = layout
            .columns
            .iter()
            .map(|column| Outgoing::new(column.read(&host.batches)?, column.storage));
        let outgoing: Vec<_> = columns.collect::<Result<_>>()?;
        let bytes = outgoing.iter().map(|column| column.most_bytes).sum();

        let stream = card.uploads.metered(&context.metrics.meter);
        let (slab, start) = arena.allocate(&stream, bytes)?;
        let address = slab.read_on(&stream)?;
        let mut slot = card.ring.acquire()?;
        let mut writer = Writer::new(&mut slot, &stream, &slab, start);
        let columns = outgoing
            .iter()
            .map(|column| column.write(&mut writer, address));
        let columns = columns.collect::<Result<_>>()?;
        let end = writer.flush()?;
        context
            .metrics
            .update(|totals| totals.upload_bytes += end - start);

        let kept = layout.has_host_columns().then(|| Arc::clone(host));
        Ok(Self {
            rows: host.rows(),
            bytes,
            columns,
            slab,
            host: kept,
        })
    }
}
