//! Brings consecutive batches down in one gather and one copy.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, UInt32Type};
use bytes::Bytes;

use super::output::SortedRun;
use super::plan::{ALIGNMENT, BatchPlan};
use super::slab::{Slab, touch};
use super::task::{Form, Task};
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, SLOT_BYTES, StagingRing, Stream, bulk_copy};
use crate::engine::launch::{GATHER, launch};
use crate::engine::upload::Writer;

/// Where the values, the validity and the text of one array lie in a piece.
type Sections = [Range<usize>; 3];

pub(super) struct Piece<'a> {
    run: &'a SortedRun,
    plan: &'a BatchPlan,
    batches: Range<usize>,
    /// Batch by batch, then output by output.
    arrays: Vec<Sections>,
    pub bytes: usize,
}

impl<'a> Piece<'a> {
    pub fn new(run: &'a SortedRun, plan: &'a BatchPlan, batches: Range<usize>) -> Self {
        let mut bytes = 0;
        let mut place = |size: usize| {
            let start = bytes;
            bytes += size.next_multiple_of(ALIGNMENT);
            start..start + size
        };
        let sizes = batches.clone().flat_map(|batch| {
            (0..run.outputs.len()).map(move |output| plan.sections(run, batch, output))
        });
        let arrays = sizes.map(|sizes| sizes.map(&mut place)).collect();
        Self {
            run,
            plan,
            batches,
            arrays,
            bytes,
        }
    }

    /// Each array's batch, output and sections.
    fn each_array(&self) -> impl Iterator<Item = (usize, usize, &Sections)> {
        let outputs = self.run.outputs.len();
        let place = move |(index, sections)| {
            (
                self.batches.start + index / outputs,
                index % outputs,
                sections,
            )
        };
        self.arrays.iter().enumerate().map(place)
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
        let mut writer = Writer::new(&mut slot, stream, scratch, start + self.bytes);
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
                &[&self.run.table.view, &base.offset(self.bytes)],
            )
        }?;

        for offset in (0..self.bytes).step_by(SLOT_BYTES) {
            let length = SLOT_BYTES.min(self.bytes - offset);
            slot.download(stream, scratch, start + offset..start + offset + length)?;
            let target = &mut slab.bytes_mut()[offset..][..length];
            touch(target);
            bulk_copy(target, &slot.bytes()?[..length]);
        }
        for (_, index, [values, ..]) in self.each_array() {
            let output = &self.run.outputs[index];
            if output.form == Form::Offsets {
                slab.bytes_mut()[values.start..][..output.width].fill(0);
            }
        }
        Ok(slab.freeze())
    }

    fn tasks(&self, base: DevicePtr<u8>) -> Vec<Task> {
        let mut tasks = Vec::new();
        for (batch, index, [values, validity, text]) in self.each_array() {
            let output = &self.run.outputs[index];
            let first_row = self.plan.rows(self.plan.tiles(batch)).start;
            let mut text_start = 0;
            for tile in self.plan.tiles(batch) {
                let rows = self.plan.rows(tile..tile + 1);
                let before = rows.start - first_row;
                let values_before = if output.form == Form::Bits {
                    before / 8
                } else {
                    before * output.width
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
                    width: output.width as u64,
                });
                text_start += self.plan.text_bytes(index, tile..tile + 1);
            }
        }
        tasks
    }

    /// The batches that lie in `data`, with the host's columns gathered.
    pub fn assemble(&self, data: &Bytes) -> Result<Vec<RecordBatch>> {
        let mut arrays = self.each_array();
        let mut batches = Vec::with_capacity(self.batches.len());
        for batch in self.batches.clone() {
            let rows = self.plan.rows(self.plan.tiles(batch)).len();
            let columns = arrays.by_ref().take(self.run.outputs.len());
            let columns: Vec<_> = columns
                .map(|(_, index, sections)| self.array(index, rows, sections, data))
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
