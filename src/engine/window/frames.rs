//! The range of sorted positions that a function reads for each row, or for each group.

use super::kernels::{BoundKind, FramesView};
use super::sorted::{Groups, SortedTable};
use crate::Result;
use crate::columns::thread_each;
use crate::device::DeviceBuffer;
use crate::engine::order::RowOrder;
use crate::engine::window_spec::FrameBound;
use crate::keys::Key;
use crate::primitives::{Ranges, Reduction, reduce_ranges};

/// An offset past this leaves every partition, and cannot overflow in the kernel.
const MAX_OFFSET: i64 = 1 << 32;

pub(super) struct Frames {
    pub view: FramesView,
    max_len: usize,
    _bounds: Vec<DeviceBuffer<u32>>,
}

impl Frames {
    /// One for each partition. They borrow the marks of `groups`.
    pub fn of_partitions(sorted: SortedTable<'_>, groups: &Groups) -> Result<Self> {
        let starts = &groups.partitions.positions;
        let begins = starts.read_on(sorted.stream)?;
        Ok(Self {
            view: FramesView {
                begins,
                ends: begins.offset(1),
                count: starts.len() as u64 - 1,
            },
            max_len: sorted.table.rows,
            _bounds: Vec::new(),
        })
    }

    /// One for each row. A bound that is a value is a column of the table, to compare with `order_by`.
    pub fn of_rows(
        sorted: SortedTable<'_>,
        groups: &Groups,
        order_by: &[Key],
        frame: [FrameBound; 2],
    ) -> Result<Self> {
        let begins = bounds(sorted, groups, order_by, frame[0], false)?;
        let ends = bounds(sorted, groups, order_by, frame[1], true)?;
        Ok(Self {
            view: FramesView {
                begins: begins.read_on(sorted.stream)?,
                ends: ends.read_on(sorted.stream)?,
                count: sorted.rows(),
            },
            max_len: match frame {
                [FrameBound::Rows(first), FrameBound::Rows(last)] => {
                    (last.abs_diff(first) as usize).saturating_add(1)
                }
                _ => sorted.table.rows,
            },
            _bounds: vec![begins, ends],
        })
    }

    pub fn len(&self) -> usize {
        self.view.count as usize
    }

    /// The reduction of each frame of `terms`, which has one for each position.
    pub fn reduce(
        &self,
        sorted: SortedTable<'_>,
        reduction: Reduction,
        terms: DeviceBuffer<u8>,
    ) -> Result<DeviceBuffer<u8>> {
        assert_eq!(terms.len(), sorted.table.rows * reduction.bytes());
        let ranges = Ranges {
            begins: self.view.begins,
            ends: self.view.ends,
            count: self.len(),
            max_len: self.max_len,
        };
        // SAFETY: frames lie inside the positions.
        unsafe { reduce_ranges(sorted.stream, reduction, &terms, ranges) }
    }
}

fn bounds(
    sorted: SortedTable<'_>,
    groups: &Groups,
    order_by: &[Key],
    bound: FrameBound,
    is_end: bool,
) -> Result<DeviceBuffer<u32>> {
    let (kind, offset) = match bound {
        FrameBound::Unbounded => (BoundKind::PartitionEdge, 0),
        FrameBound::Rows(offset) => (BoundKind::RowOffset, offset),
        FrameBound::Peers(offset) => (BoundKind::PeerOffset, offset),
        FrameBound::Value {
            column,
            precedes,
            may_be_unordered,
        } => {
            let found = search(sorted, groups, &order_by[0], column, precedes, is_end)?;
            return if may_be_unordered {
                running_max(sorted, groups, found)
            } else {
                Ok(found)
            };
        }
    };
    let SortedTable { stream, table, .. } = sorted;
    let (blocks, groups) = (thread_each(table.rows), groups.view(stream)?);
    let offset = offset.clamp(-MAX_OFFSET, MAX_OFFSET);
    // SAFETY: the groups cover the rows, and each has a bound.
    sorted.numbers(table.rows, |to| unsafe {
        (sorted.kernels).find_bounds(
            stream,
            blocks,
            groups,
            kind.into(),
            offset,
            is_end.into(),
            sorted.rows(),
            to,
        )
    })
}

fn search(
    sorted: SortedTable<'_>,
    groups: &Groups,
    key: &Key,
    target_column: usize,
    precedes: bool,
    is_end: bool,
) -> Result<DeviceBuffer<u32>> {
    let SortedTable {
        stream,
        kernels,
        table,
        order,
    } = sorted;
    let fields = stream.upload(&key.fields(0))?;
    let (key, blocks) = (
        RowOrder::new(stream, table, &fields)?,
        thread_each(table.rows),
    );
    let mut sorted_keys = stream.uninit::<u64>(fields.len() * table.rows)?;
    let keys = sorted_keys.write_on(stream)?;
    // SAFETY: there is a word for each field of each row, and the target column has the key's width.
    sorted.numbers(table.rows, |to| unsafe {
        kernels.copy_sorted_keys(stream, blocks, key, order, sorted.rows(), keys)?;
        kernels.search_bounds(
            stream,
            blocks,
            groups.view(stream)?,
            key,
            keys,
            target_column as u32,
            precedes.into(),
            is_end.into(),
            order,
            sorted.rows(),
            to,
        )
    })
}

fn running_max(
    sorted: SortedTable<'_>,
    groups: &Groups,
    bounds: DeviceBuffer<u32>,
) -> Result<DeviceBuffer<u32>> {
    let so_far = Frames::of_rows(
        sorted,
        groups,
        &[],
        [FrameBound::Unbounded, FrameBound::Rows(0)],
    )?;
    so_far
        .reduce(sorted, Reduction::Max32, bounds.cast()?)?
        .cast()
}
