//! Copies a device batch through a pinned slot, and widens what was narrowed.

use std::ops::Range;

use crate::Result;
use crate::columns::gather::DeviceBatch;
use crate::columns::narrow::Narrowing;
use crate::columns::split::ranges;
use crate::device::{SLOT_BYTES, bulk_copy, touch};

/// The part of one buffer that comes down in one copy.
struct Arrival {
    /// In the slot.
    source: Range<usize>,
    /// In the host's memory, at full width.
    target: Range<usize>,
    narrowing: Option<Narrowing>,
}

pub(super) fn copy_to_host(batch: &mut DeviceBatch<'_>, host: &mut [u8]) -> Result<()> {
    let start = batch.range.start;
    for copy in ranges(0..batch.range.len(), SLOT_BYTES) {
        let on_device = start + copy.start..start + copy.end;
        batch.slot.download(batch.stream, batch.memory, on_device)?;
        let arrivals = arrivals(batch, copy);
        // While the copy runs, the system provides the pages that it is for.
        if let Some((first, last)) = arrivals.first().zip(arrivals.last()) {
            touch(&mut host[first.target.start..last.target.end]);
        }
        let arrived = batch.slot.bytes()?;
        for arrival in arrivals {
            let (source, target) = (&arrived[arrival.source], &mut host[arrival.target]);
            match arrival.narrowing {
                Some(narrowing) => narrowing.widen(source, target),
                None => bulk_copy(target, source),
            }
        }
    }
    for (_, buffers) in &batch.batches {
        for (array, buffers) in batch.source.arrays.iter().zip(buffers) {
            if array.form.has_offsets() {
                host[buffers.on_host[0].start..][..array.width].fill(0);
            }
        }
    }
    Ok(())
}

/// Where the bytes of one copy belong, in order.
fn arrivals(batch: &DeviceBatch<'_>, copy: Range<usize>) -> Vec<Arrival> {
    let mut arrivals = Vec::new();
    let batches = batch.batches.iter();
    for (array, buffers) in batches.flat_map(|(_, all)| batch.source.arrays.iter().zip(all)) {
        let places = buffers.on_device.iter().zip(&buffers.on_host);
        for ((sent, stored), narrowing) in places.zip([array.narrowing, None, None]) {
            let (start, end) = (sent.start.max(copy.start), sent.end.min(copy.end));
            if start >= end {
                continue;
            }
            let growth = stored.len() / sent.len();
            let place = |offset: usize| stored.start + (offset - sent.start) * growth;
            arrivals.push(Arrival {
                source: start - copy.start..end - copy.start,
                target: place(start)..place(end),
                narrowing,
            });
        }
    }
    arrivals
}
