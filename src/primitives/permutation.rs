//! Sorting by way of a permutation, for keys and values that the kernels do not move themselves.

use std::mem;

use super::job::{Column, Job, value_type};
use super::launch::{self, THREADS};
use super::number::Encoding;
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Program, kernel_struct, kernels};

/// The most fields that 64 consecutive bits of a key can touch.
const MOST_PIECES: usize = 9;

kernel_struct! {
    /// A record's field, and where its encoded bits lie in a word of the key.
    pub(super) struct Piece as "Piece" {
        pub encoding: Encoding,
        pub offset: u64,
        pub bytes: u32,
        pub shift: i32,
    }
}

kernel_struct! {
    /// The fields that make up 64 bits of a record's key.
    pub(super) struct KeyWord as "KeyWord" {
        pub pieces: [Piece; MOST_PIECES],
        pub count: u64,
    }
}

kernels! {
    pub(super) struct PermutationKernels {
        fn move_items(
            from: DevicePtr<u8>,
            to: DevicePtr<u8>,
            permutation: DevicePtr<u32>,
            count: u64,
            item_bytes: u64,
            permute: u32,
        );
        fn pack_key_word(
            records: DevicePtr<u8>,
            record_bytes: u64,
            permutation: DevicePtr<u32>,
            count: u64,
            layout: KeyWord,
            words: DevicePtr<u64>,
        );
    }
}

pub(super) fn program() -> Program {
    Program::file("device/permutation.h")
        .define("BLOCK_THREADS", THREADS)
        .define("MOST_PIECES", MOST_PIECES)
}

#[cfg(test)]
pub(super) fn variant() -> Program {
    PermutationKernels::checked(program())
}

/// For each place, the place whose item belongs there. It holds all that applying it needs.
pub(super) struct Permutation {
    places: DeviceBuffer<u32>,
    kernels: PermutationKernels,
}

impl Permutation {
    /// Room for a permutation of the job's items, with every place marked as a gap.
    pub fn new(job: &Job) -> Result<Self> {
        let mut places = job.stream.uninit(job.len as usize)?;
        if job.segments.is_some() {
            job.stream.fill_bytes(&mut places, 0xff)?;
        }
        let kernels = PermutationKernels::load(job.stream.device(), program())?;
        Ok(Self { places, kernels })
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
        let blocks =
            launch::blocks_for_items(job.stream, job.len as usize * item_bytes.div_ceil(8));
        let places = self.places.read_on(job.stream)?;
        // SAFETY: both ends hold `job.len` items, and a place is below that or marks a gap.
        unsafe {
            self.kernels.move_items(
                job.stream,
                blocks,
                from,
                to,
                places,
                job.len.into(),
                item_bytes as u64,
                permute.into(),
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
