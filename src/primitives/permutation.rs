//! Sorting by way of a permutation, for keys and values that the kernels do not move themselves.

use std::mem;

use super::job::{Column, Job, value_type};
use super::launch::{self, THREADS};
use super::record::MOST_PIECES;
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Kernel, Program};

pub(super) fn program() -> Program {
    Program::file("device/permutation.h")
        .define("BLOCK_THREADS", THREADS)
        .define("MOST_PIECES", MOST_PIECES)
}

/// For each place, the place whose item belongs there. It holds all that applying it needs.
pub(super) struct Permutation {
    places: DeviceBuffer<u32>,
    move_items: Kernel,
}

impl Permutation {
    /// Room for a permutation of the job's items, with every place marked as a gap.
    pub fn new(job: &Job) -> Result<Self> {
        let mut places = job.stream.uninit(job.len as usize)?;
        if job.segments.is_some() {
            job.stream.fill_bytes(&mut places, 0xff)?;
        }
        let move_items = job.stream.device().load(&program())?.kernel("move_items")?;
        Ok(Self { places, move_items })
    }

    pub fn column(&mut self, job: &Job) -> Result<Column> {
        Column::in_place(job.stream, &mut self.places)
    }

    /// Leaves each column's items at home, in this order.
    pub fn apply(&self, job: &Job, columns: &mut [Column]) -> Result<()> {
        Self::reserve(job, columns)?;
        for column in columns.iter().filter(|column| !column.is_empty()) {
            let (at, bytes) = (column.addresses, column.item_bytes);
            if at.input.address() == 0 {
                self.move_items(
                    job,
                    self.places.read_on(job.stream)?.cast(),
                    at.home,
                    bytes,
                    false,
                )?;
            } else if column.starts_at_home() {
                self.move_items(job, at.input, at.spare, bytes, true)?;
                self.move_items(job, at.spare, at.home, bytes, false)?;
            } else {
                self.move_items(job, at.input, at.home, bytes, true)?;
            }
        }
        Ok(())
    }

    fn reserve(job: &Job, columns: &mut [Column]) -> Result<()> {
        let mut in_place = columns.iter_mut().filter(|column| column.starts_at_home());
        in_place.try_for_each(|column| column.ensure_spare(job.stream, job.len))
    }

    fn move_items(
        &self,
        job: &Job,
        from: DevicePtr<u8>,
        to: DevicePtr<u8>,
        item_bytes: usize,
        permute: bool,
    ) -> Result<()> {
        let grid = launch::blocks_for_items(job.stream, job.len as usize * item_bytes.div_ceil(8));
        let places = self.places.read_on(job.stream)?;
        // SAFETY: both ends hold `job.len` items, and a place is below that or marks a gap.
        unsafe {
            job.stream.launch(
                &self.move_items,
                grid,
                THREADS,
                0,
                &[
                    &from,
                    &to,
                    &places,
                    &u64::from(job.len),
                    &(item_bytes as u64),
                    &u32::from(permute),
                ],
            )
        }
    }
}

/// Has `sort` move the values if the kernels can, and otherwise their places, which are then gathered.
pub(super) fn with_any_values(
    job: &mut Job,
    sort: impl FnOnce(&mut Job) -> Result<()>,
) -> Result<()> {
    if value_type(job.values.item_bytes).is_some() {
        return sort(job);
    }
    let mut values = [mem::take(&mut job.values)];
    let mut permutation = Permutation::new(job)?;
    Permutation::reserve(job, &mut values)?;
    let keys = mem::take(&mut job.keys).staying_home();
    sort(&mut job.with_columns(keys, permutation.column(job)?.of_places()))?;
    permutation.apply(job, &mut values)
}

/// Has `find` order the places, with the keys unmoved, and then gathers keys and values.
pub(super) fn with_unmoved_keys(
    job: &mut Job,
    find: impl FnOnce(&Job, Column) -> Result<()>,
) -> Result<()> {
    let mut permutation = Permutation::new(job)?;
    find(job, permutation.column(job)?.of_places())?;
    let mut columns = [mem::take(&mut job.keys), mem::take(&mut job.values)];
    permutation.apply(job, &mut columns)
}
