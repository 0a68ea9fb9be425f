//! A table in one order, and what every function needs to know of that: its groups and its marked rows.

use bytemuck::Zeroable;

use super::kernels::{GroupsView, NO_COLUMN, WindowKernels};
use crate::Result;
use crate::columns::{DeviceTable, thread_each};
use crate::device::{DeviceBuffer, DevicePtr, Stream};
use crate::engine::order::{Marks, MarksView, RowOrder, bitmap, bitmap_threads};
use crate::keys::Key;

#[derive(Clone, Copy)]
pub(super) struct SortedTable<'a> {
    pub stream: &'a Stream,
    pub kernels: &'a WindowKernels,
    pub table: &'a DeviceTable,
    /// The row at each position.
    pub order: DevicePtr<u32>,
}

/// Where partitions start, and where groups of peers do. Both also mark the end of the rows.
pub(super) struct Groups {
    pub partitions: Marks,
    /// `None` if they are the partitions.
    peers: Option<Marks>,
}

impl Groups {
    pub fn view(&self, stream: &Stream) -> Result<GroupsView> {
        Ok(GroupsView {
            partitions: self.partitions.view(stream)?,
            peers: self
                .peers
                .as_ref()
                .unwrap_or(&self.partitions)
                .view(stream)?,
        })
    }
}

/// The positions that a function reads. `None` if it reads all.
pub(super) struct ReadRows(pub Option<Marks>);

impl ReadRows {
    pub fn view(&self, stream: &Stream) -> Result<MarksView> {
        (self.0.as_ref()).map_or(Ok(MarksView::zeroed()), |marks| marks.view(stream))
    }
}

impl SortedTable<'_> {
    pub fn rows(self) -> u64 {
        self.table.rows as u64
    }

    /// A new buffer of `len` numbers, for which `fill` queues the writes.
    pub fn numbers(
        self,
        len: usize,
        fill: impl FnOnce(DevicePtr<u32>) -> Result<()>,
    ) -> Result<DeviceBuffer<u32>> {
        let mut numbers = self.stream.uninit(len)?;
        fill(numbers.write_on(self.stream)?).map(|()| numbers)
    }

    /// The positions that `mark` sets, with a thread for each.
    pub fn marks(self, mark: impl FnOnce(DevicePtr<u32>) -> Result<()>) -> Result<Marks> {
        let mut bits = bitmap(self.stream, self.table.rows)?;
        mark(bits.write_on(self.stream)?)?;
        Marks::new(self.stream, bits)
    }

    pub fn groups(self, partition_by: &[Key], order_by: &[Key]) -> Result<Groups> {
        let (stream, blocks) = (self.stream, bitmap_threads(self.table.rows));
        let fields_of = |keys: &[Key]| Vec::from_iter(keys.iter().flat_map(|key| key.fields(0)));
        let mut fields = fields_of(partition_by);
        let leading = fields.len() as u32;
        fields.extend(fields_of(order_by));
        let fields = stream.upload(&fields)?;
        let keys = RowOrder::new(stream, self.table, &fields)?;
        let mut peers = bitmap(stream, self.table.rows)?;
        let to_peers = peers.write_on(stream)?;
        // SAFETY: the order has an item for each row, and the bitmaps a bit for each thread.
        let partitions = self.marks(|to| unsafe {
            (self.kernels).mark_groups(
                stream,
                blocks,
                keys,
                leading,
                self.order,
                self.rows(),
                to,
                to_peers,
            )
        })?;
        let peers = (!order_by.is_empty()).then(|| Marks::new(stream, peers));
        Ok(Groups {
            partitions,
            peers: peers.transpose()?,
        })
    }

    /// The rows that are valid in one column of the table, and true in another.
    pub fn read_rows(self, valid_in: Option<usize>, true_in: Option<usize>) -> Result<ReadRows> {
        let valid_in = valid_in.filter(|&column| self.table.has_nulls(column));
        if valid_in.or(true_in).is_none() {
            return Ok(ReadRows(None));
        }
        let [valid_in, true_in] =
            [valid_in, true_in].map(|at| at.map_or(NO_COLUMN, |at| at as u32));
        let (blocks, table) = (bitmap_threads(self.table.rows), self.table.view);
        // SAFETY: the order has an item for each row, the bitmap a bit for each thread, and `true_in` is
        // a Boolean.
        let marks = self.marks(|to| unsafe {
            (self.kernels).mark_read_rows(
                self.stream,
                blocks,
                table,
                valid_in,
                true_in,
                self.order,
                self.rows(),
                to,
            )
        });
        Ok(ReadRows(Some(marks?)))
    }

    /// The numbers from 0 to below `len`.
    pub fn count_to(self, len: usize) -> Result<DeviceBuffer<u32>> {
        // SAFETY: it writes each number once.
        self.numbers(len, |to| unsafe {
            (self.kernels).store_indices(
                self.stream,
                thread_each(len),
                DevicePtr::NULL,
                len as u64,
                to,
            )
        })
    }

    /// The position of each row.
    pub fn positions(self) -> Result<DeviceBuffer<u32>> {
        let len = self.table.rows;
        // SAFETY: the order is a permutation of the rows.
        self.numbers(len, |to| unsafe {
            (self.kernels).store_indices(self.stream, thread_each(len), self.order, self.rows(), to)
        })
    }

    /// The `numbers` at the first `len` of `indices`.
    ///
    /// # Safety
    /// Those must lie inside `numbers`, which is claimed for the stream.
    pub unsafe fn take(
        self,
        numbers: DevicePtr<u32>,
        indices: &DeviceBuffer<u32>,
        len: usize,
    ) -> Result<DeviceBuffer<u32>> {
        let (indices, blocks) = (indices.read_on(self.stream)?, thread_each(len));
        // SAFETY: the caller's promise.
        self.numbers(len, |to| unsafe {
            (self.kernels).take_numbers(self.stream, blocks, numbers, indices, len as u64, to)
        })
    }
}
