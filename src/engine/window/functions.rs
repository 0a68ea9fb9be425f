//! Each kind of function, over frames that are known.

use arrow::datatypes::DataType;

use super::frames::Frames;
use super::kernels::{Choice, RankKind, ResultsView, Total};
use super::sorted::{Groups, ReadRows, SortedTable};
use crate::columns::{ComputedColumn, ComputedValues, thread_each};
use crate::device::{DeviceBuffer, DevicePtr};
use crate::engine::order::sort_rows;
use crate::engine::window_check::reduction_for;
use crate::engine::window_spec::Ranking;
use crate::keys::Key;
use crate::primitives::Reduction;
use crate::{Error, Result};

/// Where the results of a function go.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    pub sorted: SortedTable<'a>,
    /// The index of each result, or null if that is its frame's.
    pub places: DevicePtr<u32>,
}

impl Destination<'_> {
    /// A column of `len` values of `width` bytes, for which `fill` queues the writes.
    fn column(
        self,
        (kind, width): (ComputedValues, usize),
        len: usize,
        can_be_null: bool,
        fill: impl FnOnce(ResultsView) -> Result<()>,
    ) -> Result<ComputedColumn> {
        let stream = self.sorted.stream;
        let items = len + usize::from(kind == ComputedValues::ListOffsets);
        let mut values = stream.uninit::<u8>((items * width).next_multiple_of(16))?;
        let mut results = self.view(values.write_on(stream)?);
        let mut nulls = None;
        if can_be_null {
            let (validity, count) =
                nulls.insert((stream.uninit(len.div_ceil(32))?, stream.zeroed(1)?));
            stream.fill_bytes(validity, 0xff)?;
            (results.validity, results.null_count) =
                (validity.write_on(stream)?, count.write_on(stream)?);
        }
        fill(results)?;
        let null_count = match &nulls {
            Some((_, count)) => stream.download(count)?[0] as usize,
            None => 0,
        };
        Ok(ComputedColumn {
            kind,
            values,
            validity: nulls
                .filter(|_| null_count > 0)
                .map(|(validity, _)| validity),
            len,
            null_count,
        })
    }

    fn view(self, values: DevicePtr<u8>) -> ResultsView {
        ResultsView {
            places: self.places,
            values,
            validity: DevicePtr::NULL,
            null_count: DevicePtr::NULL,
        }
    }

    pub fn ranks(self, groups: &Groups, ranking: Ranking) -> Result<ComputedColumn> {
        let (whole, fraction) = ((ComputedValues::Counts, 4), (ComputedValues::Plain, 8));
        let (kind, buckets, values) = match ranking {
            Ranking::RowNumber => (RankKind::RowNumber, 0, whole),
            Ranking::Rank => (RankKind::Rank, 0, whole),
            Ranking::DenseRank => (RankKind::DenseRank, 0, whole),
            Ranking::Ntile(buckets) => (RankKind::Ntile, buckets, whole),
            Ranking::PercentRank => (RankKind::PercentRank, 0, fraction),
            Ranking::CumeDist => (RankKind::CumeDist, 0, fraction),
        };
        let sorted @ SortedTable { stream, table, .. } = self.sorted;
        let (blocks, groups) = (thread_each(table.rows), groups.view(stream)?);
        // SAFETY: the groups cover the rows, and each has a result of the kernel's width.
        self.column(values, table.rows, false, |results| unsafe {
            (sorted.kernels).store_ranks(
                stream,
                blocks,
                groups,
                kind.into(),
                buckets,
                sorted.rows(),
                results,
            )
        })
    }

    /// The values of a flat column of `width` bytes in the given rows.
    pub fn copy_of(
        self,
        column: usize,
        width: usize,
        rows: &DeviceBuffer<u32>,
    ) -> Result<ComputedColumn> {
        let SortedTable {
            stream,
            kernels,
            table,
            ..
        } = self.sorted;
        let (len, rows) = (rows.len(), rows.read_on(stream)?);
        let (blocks, column) = (thread_each(len), column as u32);
        // SAFETY: the rows are the table's, and each has a result.
        self.column(
            (ComputedValues::Plain, width),
            len,
            true,
            |results| unsafe {
                kernels.copy_chosen(
                    stream,
                    blocks,
                    table.view,
                    column,
                    width as u32,
                    rows,
                    len as u64,
                    results,
                )
            },
        )
    }
}

/// The rows that a function reads for each of its results.
pub(super) struct FramedRows<'a> {
    pub to: Destination<'a>,
    pub frames: &'a Frames,
    pub read: &'a ReadRows,
}

impl FramedRows<'_> {
    pub fn count(&self) -> Result<ComputedColumn> {
        self.totals(
            Total::Count,
            (ComputedValues::Counts, 4),
            DevicePtr::NULL,
            0,
        )
    }

    /// The sum, as a `result`, or the mean of a column of the table that has this type.
    pub fn sum(
        &self,
        total: Total,
        (column, data_type): (usize, &DataType),
        result: &DataType,
    ) -> Result<ComputedColumn> {
        let sorted @ SortedTable { stream, table, .. } = self.to.sorted;
        let widths = data_type.primitive_width().zip(result.primitive_width());
        let (reduction, (term_width, width)) = (reduction_for(result).zip(widths))
            .ok_or_else(|| Error::Internal(format!("there is no sum of {data_type}")))?;
        let words = reduction.bytes() / 8;
        let mut terms = stream.uninit::<u64>(table.rows * words)?;
        // SAFETY: the column has this width, and each row has a term.
        unsafe {
            sorted.kernels.load_terms(
                stream,
                thread_each(table.rows),
                table.view,
                column as u32,
                term_width as u32,
                data_type.is_decimal().into(),
                self.read.view(stream)?,
                sorted.order,
                sorted.rows(),
                words as u32,
                terms.write_on(stream)?,
            )
        }?;
        let sums = self.frames.reduce(sorted, reduction, terms.cast()?)?;
        self.totals(
            total,
            (ComputedValues::Plain, width),
            sums.read_on(stream)?.cast(),
            words,
        )
    }

    fn totals(
        &self,
        total: Total,
        values @ (_, width): (ComputedValues, usize),
        sums: DevicePtr<u64>,
        words: usize,
    ) -> Result<ComputedColumn> {
        let SortedTable {
            stream, kernels, ..
        } = self.to.sorted;
        let (len, frames, read) = (self.frames.len(), self.frames.view, self.read.view(stream)?);
        let (blocks, words, width) = (thread_each(len), words as u32, width as u32);
        // SAFETY: each frame has a result, and a sum unless they are only counted.
        self.to
            .column(values, len, total != Total::Count, |results| unsafe {
                kernels.store_totals(
                    stream,
                    blocks,
                    frames,
                    read,
                    total.into(),
                    sums,
                    words,
                    width,
                    results,
                )
            })
    }

    /// The nth row of each frame, from 1 or from the end, or else `default_row`.
    pub fn nth(&self, n: i64, default_row: u32) -> Result<DeviceBuffer<u32>> {
        let order = self.to.sorted.order;
        self.choose(Choice::Nth, (n, 0.0), (DevicePtr::NULL, order), default_row)
    }

    pub fn quantile(
        &self,
        fraction: f64,
        rounds_up: bool,
        null_row: u32,
    ) -> Result<DeviceBuffer<u32>> {
        let choice = if rounds_up {
            Choice::QuantileAbove
        } else {
            Choice::QuantileBelow
        };
        self.choose(
            choice,
            (0, fraction),
            (DevicePtr::NULL, self.to.sorted.order),
            null_row,
        )
    }

    /// The row of each frame that is last by `key`. Sorting by that turns a value of any type into a
    /// number, its place, and then the greatest number is all that is left to find.
    pub fn last_by(&self, key: Key, null_row: u32) -> Result<DeviceBuffer<u32>> {
        let sorted @ SortedTable { stream, table, .. } = self.to.sorted;
        let permutation = sort_rows(stream, table, &[key])?;
        let order = permutation.rows().read_on(stream)?;
        let places = SortedTable { order, ..sorted }.positions()?;
        let (from, read) = (places.read_on(stream)?, self.read.view(stream)?);
        // SAFETY: each row has a place and a term.
        let terms = sorted.numbers(table.rows, |to| unsafe {
            (sorted.kernels).load_places(
                stream,
                thread_each(table.rows),
                from,
                read,
                sorted.order,
                sorted.rows(),
                to,
            )
        })?;
        drop(places);
        let best = self
            .frames
            .reduce(sorted, Reduction::Max32, terms.cast()?)?;
        self.choose(
            Choice::Best,
            (0, 0.0),
            (best.read_on(stream)?.cast(), order),
            null_row,
        )
    }

    fn choose(
        &self,
        choice: Choice,
        (n, fraction): (i64, f64),
        (best, order): (DevicePtr<u32>, DevicePtr<u32>),
        default_row: u32,
    ) -> Result<DeviceBuffer<u32>> {
        let sorted @ SortedTable { stream, .. } = self.to.sorted;
        let (len, frames, read) = (self.frames.len(), self.frames.view, self.read.view(stream)?);
        // SAFETY: each frame has a result, and `best` a position in `order` if that is the choice.
        sorted.numbers(len, |to| unsafe {
            sorted.kernels.choose_rows(
                stream,
                thread_each(len),
                frames,
                read,
                choice.into(),
                n,
                fraction,
                best,
                order,
                default_row,
                self.to.view(to.cast()),
            )
        })
    }

    /// For frames that follow each other: the offsets of a list for each, into the rows that are read.
    pub fn list_offsets(&self) -> Result<ComputedColumn> {
        let SortedTable {
            stream, kernels, ..
        } = self.to.sorted;
        let (len, frames, read) = (self.frames.len(), self.frames.view, self.read.view(stream)?);
        // SAFETY: each frame has an offset, and the last one two.
        self.to.column(
            (ComputedValues::ListOffsets, 4),
            len,
            true,
            |results| unsafe {
                kernels.store_list_offsets(stream, thread_each(len), frames, read, results)
            },
        )
    }
}
