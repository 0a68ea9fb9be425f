//! Brings consecutive batches down in one gather and one copy.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, UInt32Type};
use bytes::Bytes;

use super::output::SortedRun;
use super::plan::{ALIGNMENT, BatchPlan};
use super::task::{Form, Task};
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, SLOT_BYTES, StagingRing, Stream, bulk_copy};
use crate::device::{Slab, touch};
use crate::engine::launch::{GATHER, launch};
use crate::engine::narrow::Narrowing;
use crate::engine::split::ranges;
use crate::engine::upload::Writer;

/// Where the values, the validity and the text of one array lie.
type Sections = [Range<usize>; 3];

/// One output of one batch.
struct Placed {
    batch: usize,
    output: usize,
    /// On the device and the link.
    sent: Sections,
    /// In the slab.
    stored: Sections,
}

/// The part of one section that comes down in one copy.
struct Arrival {
    /// In the staging slot.
    source: Range<usize>,
    /// In the slab, at full width.
    target: Range<usize>,
    narrowing: Option<Narrowing>,
}

pub(super) struct Piece<'a> {
    run: &'a SortedRun,
    plan: &'a BatchPlan,
    batches: Range<usize>,
    /// Batch by batch, then output by output.
    arrays: Vec<Placed>,
    pub sent_bytes: usize,
}

impl<'a> Piece<'a> {
    pub fn new(run: &'a SortedRun, plan: &'a BatchPlan, batches: Range<usize>) -> Self {
        let place = |end: &mut usize, size: usize| {
            let start = std::mem::replace(end, *end + size.next_multiple_of(ALIGNMENT));
            start..start + size
        };
        let (mut arrays, mut sent_bytes, mut stored_bytes) = (Vec::new(), 0, 0);
        for batch in batches.clone() {
            for (index, output) in run.outputs.iter().enumerate() {
                let sizes = |width| plan.sections(run, batch, index, width);
                arrays.push(Placed {
                    batch,
                    output: index,
                    sent: sizes(output.sent_width()).map(|size| place(&mut sent_bytes, size)),
                    stored: sizes(output.width).map(|size| place(&mut stored_bytes, size)),
                });
            }
        }
        Self {
            run,
            plan,
            batches,
            arrays,
            sent_bytes,
        }
    }

    /// Gathers into `scratch` from `start` on, where there is room for the batches' footprint.
    pub fn fetch(
        &self,
        stream: &Stream,
        ring: &StagingRing,
        scratch: &DeviceBuffer<u8>,
        start: usize,
        mut slab: Slab,
    ) -> Result<Bytes> {
        let base = scratch.read_on(stream)?.offset(start);
        let tasks = self.tasks(base);
        let mut slot = ring.acquire()?;
        let mut writer = Writer::new(&mut slot, stream, scratch, start + self.sent_bytes);
        writer.write(bytemuck::cast_slice(&tasks))?;
        writer.flush()?;
        // SAFETY: the tasks read the run, which outlives this call's wait for the stream, and write
        // only their own sections of this piece's part of the scratch.
        unsafe {
            launch(
                stream,
                GATHER,
                "gather",
                tasks.len(),
                &[&self.run.table.view, &base.offset(self.sent_bytes)],
            )
        }?;

        for sent in ranges(0..self.sent_bytes, SLOT_BYTES) {
            slot.download(stream, scratch, start + sent.start..start + sent.end)?;
            let arrivals = self.arrivals(sent);
            // While the copy runs, the system provides the pages that it is for.
            if let Some((first, last)) = arrivals.first().zip(arrivals.last()) {
                touch(&mut slab.bytes_mut()[first.target.start..last.target.end]);
            }
            let arrived = slot.bytes()?;
            for arrival in arrivals {
                let source = &arrived[arrival.source];
                let target = &mut slab.bytes_mut()[arrival.target];
                match arrival.narrowing {
                    Some(narrowing) => narrowing.widen(source, target),
                    None => bulk_copy(target, source),
                }
            }
        }
        for array in &self.arrays {
            let output = &self.run.outputs[array.output];
            if output.form == Form::Offsets {
                slab.bytes_mut()[array.stored[0].start..][..output.width].fill(0);
            }
        }
        Ok(slab.freeze())
    }

    /// Where the bytes of one copy belong, in order.
    fn arrivals(&self, copy: Range<usize>) -> Vec<Arrival> {
        let mut arrivals = Vec::new();
        for array in &self.arrays {
            let narrowings = [self.run.outputs[array.output].narrowing, None, None];
            for ((sent, stored), narrowing) in array.sent.iter().zip(&array.stored).zip(narrowings)
            {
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

    fn tasks(&self, base: DevicePtr<u8>) -> Vec<Task> {
        let mut tasks = Vec::new();
        for array in &self.arrays {
            let (batch, index, [values, validity, text]) = (array.batch, array.output, &array.sent);
            let output = &self.run.outputs[index];
            let first_row = self.plan.rows(self.plan.tiles(batch)).start;
            let mut text_start = 0;
            for tile in self.plan.tiles(batch) {
                let rows = self.plan.rows(tile..tile + 1);
                let before = rows.start - first_row;
                let values_before = if output.form == Form::Bits {
                    before / 8
                } else {
                    before * output.sent_width()
                };
                tasks.push(Task {
                    rows: output.rows.offset(rows.start),
                    values: base.offset(values.start + values_before),
                    validity: if output.has_nulls {
                        base.offset(validity.start + before / 8)
                    } else {
                        DevicePtr::NULL
                    },
                    text: base.offset(text.start),
                    text_start: text_start as u32,
                    count: rows.len() as u32,
                    column: output.column as u32,
                    form: output.form as u32,
                    width: output.sent_width() as u64,
                    base: output.narrowing.map_or(0, |narrowing| narrowing.base),
                });
                text_start += self.plan.text_bytes(index, tile..tile + 1);
            }
        }
        tasks
    }

    /// The batches that lie in `data`, with the host's columns gathered.
    pub fn assemble(&self, data: &Bytes) -> Result<Vec<RecordBatch>> {
        let mut arrays = self.arrays.iter();
        let mut batches = Vec::with_capacity(self.batches.len());
        for batch in self.batches.clone() {
            let rows = self.plan.rows(self.plan.tiles(batch)).len();
            let columns = arrays.by_ref().take(self.run.outputs.len());
            let columns: Vec<_> = columns
                .map(|array| self.array(array.output, rows, &array.stored, data))
                .collect();
            self.complete(columns, rows, &mut batches)?;
        }
        Ok(batches)
    }

    fn array(&self, index: usize, rows: usize, sections: &Sections, data: &Bytes) -> ArrayRef {
        let output = &self.run.outputs[index];
        let buffer = |section: usize| Buffer::from(data.slice(sections[section].clone()));
        let data_type = output
            .host_column
            .map_or(self.run.schema.field(index).data_type(), |_| {
                &DataType::UInt32
            });
        let mut builder = ArrayData::builder(data_type.clone())
            .len(rows)
            .add_buffer(buffer(0));
        if output.form == Form::Offsets || !sections[2].is_empty() {
            builder = builder.add_buffer(buffer(2));
        }
        let builder = builder
            .null_bit_buffer(output.has_nulls.then(|| buffer(1)))
            .align_buffers(true);
        // SAFETY: the kernel copied whole values of valid arrays of this type. Checking the text
        // again would cost more than the sort.
        make_array(unsafe { builder.build_unchecked() })
    }

    /// Replaces row numbers with the host's values, in halves if their offsets or keys overflow.
    fn complete(
        &self,
        columns: Vec<ArrayRef>,
        rows: usize,
        batches: &mut Vec<RecordBatch>,
    ) -> Result<()> {
        let gathered = columns
            .iter()
            .zip(&self.run.outputs)
            .map(|(array, output)| match output.host_column {
                Some(column) => self
                    .run
                    .host
                    .gather(column, array.as_primitive::<UInt32Type>().values()),
                None => Ok(Arc::clone(array)),
            });
        match gathered.collect() {
            Ok(gathered) => {
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                batches.push(RecordBatch::try_new_with_options(
                    Arc::clone(&self.run.schema),
                    gathered,
                    &options,
                )?);
                Ok(())
            }
            Err(error) if rows == 1 => Err(error.into()),
            Err(_) => [0..rows / 2, rows / 2..rows]
                .into_iter()
                .try_for_each(|half| {
                    self.complete(
                        columns
                            .iter()
                            .map(|array| array.slice(half.start, half.len()))
                            .collect(),
                        half.len(),
                        batches,
                    )
                }),
        }
    }
}
