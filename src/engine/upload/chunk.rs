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
    /// The size that it would have if no column were narrowed.
    pub(super) full_bytes: usize,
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
        let bytes = outgoing.iter().map(Outgoing::bytes).sum();

        let stream = card.uploads.metered(&context.metrics.meter);
        let (slab, start) = arena.allocate(&stream, bytes)?;
        let mut address = slab.read_on(&stream)?.offset(start);
        let mut slot = card.ring.acquire()?;
        let mut writer = Writer::new(&mut slot, &stream, &slab, start);
        outgoing
            .iter()
            .try_for_each(|column| column.write(&mut writer))?;
        writer.flush()?;
        context
            .metrics
            .update(|totals| totals.upload_bytes += bytes);

        let columns = outgoing
            .iter()
            .map(|column| column.describe(&mut address))
            .collect();
        let kept = layout.has_host_columns().then(|| Arc::clone(host));
        Ok(Self {
            rows: host.rows(),
            full_bytes: outgoing.iter().map(Outgoing::full_bytes).sum(),
            columns,
            slab,
            host: kept,
        })
    }
}
