//! Consecutive record batches in device memory, gathered by one launch.

use std::ops::Range;

use super::output::GatherSource;
use super::plan::{ALIGNMENT, BatchPlan};
use super::task::{Form, Selection, Task};
use crate::Result;
use crate::columns::launch::block_each;
use crate::columns::upload::UploadWriter;
use crate::device::{DeviceBuffer, DevicePtr, Slot, StagingRing, Stream};

/// Where the values, the validity and the text of one array of one record batch lie.
pub(in crate::columns) struct ArrayBuffers {
    pub len: usize,
    /// In the device batch, where values may be narrowed.
    pub on_device: [Range<usize>; 3],
    /// In the host memory that it is downloaded to.
    pub on_host: [Range<usize>; 3],
}

pub(crate) struct DeviceBatch<'a> {
    pub(in crate::columns) source: &'a GatherSource,
    /// For each record batch, its rows and the buffers of each of the output's arrays.
    pub(in crate::columns) batches: Vec<(usize, Vec<ArrayBuffers>)>,
    /// The gather is queued here.
    pub(in crate::columns) stream: &'a Stream,
    /// It carried the tasks, and a worker may hold only one.
    pub(in crate::columns) slot: Slot<'a>,
    pub(in crate::columns) memory: &'a DeviceBuffer<u8>,
    /// Where it lies in `memory`.
    pub range: Range<usize>,
}

impl<'a> DeviceBatch<'a> {
    /// Queues the gather into `memory` from `start` on, where there is room for the batches' footprint.
    pub(super) fn gather(
        stream: &'a Stream,
        ring: &'a StagingRing,
        source: &'a GatherSource,
        plan: &BatchPlan,
        batches: Range<usize>,
        (memory, start): (&'a DeviceBuffer<u8>, usize),
    ) -> Result<Self> {
        let base = memory.read_on(stream)?.offset(start);
        let (mut device_bytes, mut host_bytes, mut tasks) = (0, 0, Vec::new());
        let batches = Vec::from_iter(batches.map(|batch| {
            let arrays = source.arrays.iter().enumerate().map(|(index, array)| {
                let sizes = |width| plan.buffer_sizes((index, array), batch, width);
                let buffers = ArrayBuffers {
                    len: plan.items(array, plan.tiles(batch)),
                    on_device: sizes(array.sent_width()).map(|size| place(&mut device_bytes, size)),
                    on_host: sizes(array.width).map(|size| place(&mut host_bytes, size)),
                };
                tasks.extend(tasks_of(source, index, plan, batch, &buffers, base));
                buffers
            });
            (plan.rows(plan.tiles(batch)).len(), arrays.collect())
        }));

        let mut slot = ring.acquire()?;
        let mut writer = UploadWriter::new(&mut slot, stream, memory, start + device_bytes);
        writer.write(bytemuck::cast_slice(&tasks))?;
        writer.flush()?;
        let (blocks, tasks) = (block_each(tasks.len()), base.offset(device_bytes).cast());
        // SAFETY: the tasks read what is source, which the caller keeps until the stream is idle, and
        // write only their own buffers in this lane.
        unsafe { (source.kernels).gather(stream, blocks, source.table.view, tasks) }?;
        Ok(Self {
            source,
            batches,
            stream,
            slot,
            memory,
            range: start..start + device_bytes,
        })
    }
}

/// The next `size` bytes from `end`, which it advances.
fn place(end: &mut usize, size: usize) -> Range<usize> {
    let start = std::mem::replace(end, *end + size.next_multiple_of(ALIGNMENT));
    start..start + size
}

/// A task for each tile in which the array at `index` has something to write.
fn tasks_of<'a>(
    source: &'a GatherSource,
    index: usize,
    plan: &'a BatchPlan,
    batch: usize,
    buffers: &ArrayBuffers,
    base: DevicePtr<u8>,
) -> impl Iterator<Item = Task> + use<'a> {
    let (array, tiles, batch_items) = (&source.arrays[index], plan.tiles(batch), buffers.len);
    let [values, validity, text] = buffers.on_device.each_ref().map(|at| base.offset(at.start));
    let has_work = batch_items > 0 && (array.form != Form::Validity || array.has_nulls);
    let first_tile = tiles.start;
    tiles.filter(move |_| has_work).map(move |tile| {
        let (rows, first_item) = (
            plan.selected_rows(array, tile..tile + 1),
            plan.items(array, first_tile..tile),
        );
        let start = match array.form {
            Form::Wide => first_item * array.width,
            _ => plan.measured(index, first_tile..tile),
        };
        Task {
            selection: Selection {
                rows: array.selection.rows.offset(rows.start),
                row_count: rows.len() as u64,
                ..array.selection
            },
            values,
            validity: if array.has_nulls {
                validity
            } else {
                DevicePtr::NULL
            },
            text,
            first_item: first_item as u32,
            batch_items: batch_items as u32,
            start: start as u32,
            form: array.form.into(),
            width: array.sent_width() as u64,
            base: array.narrowing.map_or(0, |narrowing| narrowing.base),
        }
    })
}
