//! Window functions, from the boundaries between sorted rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Field, Schema};

use super::layout::DeviceLayout;
use super::order::{Marks, MarksView, Permutation, RowOrder, bitmap, bitmap_threads};
use super::spec::{Ranking, Window, WindowFunction};
use crate::Result;
use crate::columns::{DeviceTable, OutputColumn, thread_each};
use crate::device::{
    Code, DeviceBuffer, DevicePtr, Program, Stream, kernel_enum, kernel_struct, kernels,
};
use crate::keys::Key;

kernel_enum!(impl Ranking as "Ranking" {
    RowNumber = "ROW_NUMBER",
    Rank = "RANK",
    DenseRank = "DENSE_RANK",
});

kernel_struct! {
    struct Groups as "Groups" {
        partitions: MarksView,
        peers: MarksView,
    }
}

kernels! {
    /// `kernels/arrow/window.h` describes them.
    struct WindowKernels {
        fn mark_groups(
            keys: RowOrder,
            partition_fields: u32,
            order: DevicePtr<u32>,
            rows: u64,
            partitions: DevicePtr<u32>,
            peers: DevicePtr<u32>,
        );
        fn mark_kept(
            groups: Groups,
            ranking: Code<Ranking>,
            max_rank: u64,
            rows: u64,
            kept: DevicePtr<u32>,
        );
        fn rank_rows(
            groups: Groups,
            ranking: Code<Ranking>,
            kept: DevicePtr<u32>,
            count: u64,
            ranks: DevicePtr<u32>,
        );
        fn shift_rows(
            groups: Groups,
            order: DevicePtr<u32>,
            rows: u64,
            offset: i64,
            default_row: u32,
            kept: DevicePtr<u32>,
            count: u64,
            shifted: DevicePtr<u32>,
        );
    }
}

pub(super) fn window_program() -> Program {
    WindowKernels::checked(Program::file("arrow/window.h"))
}

/// One row for each shift, which holds its default. They follow the table's rows, so that a default
/// is gathered like any other value.
pub(super) fn default_rows(schema: &Schema, window: &Window) -> Result<Vec<RecordBatch>> {
    let fields = schema.fields().iter();
    let fields = fields.map(|field| Field::clone(field).with_nullable(true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let rows = window.functions.iter().filter_map(|(_, function)| {
        let WindowFunction::Shift {
            column, default, ..
        } = function
        else {
            return None;
        };
        let fields = schema.fields().iter();
        let mut columns = Vec::from_iter(fields.map(|field| new_null_array(field.data_type(), 1)));
        columns[*column] = Arc::clone(default);
        Some(RecordBatch::try_new(Arc::clone(&schema), columns))
    });
    Ok(rows.collect::<Result<_, _>>()?)
}

/// The rows that the window keeps, and a column for each of its functions.
pub(super) fn evaluate<'a>(
    stream: &Stream,
    table: &DeviceTable,
    layout: &'a DeviceLayout,
    window: &Window,
    permutation: Permutation,
) -> Result<(Permutation, Vec<OutputColumn<'a>>)> {
    let kernels = WindowKernels::load(stream.device(), window_program())?;
    let (order, rows) = (permutation.rows().read_on(stream)?, table.rows as u64);
    // Only ranks look at peers, and each key that is compared costs a gather.
    let keys = match window.has_ranks() {
        true => &layout.keys,
        false => &layout.keys[..window.partition_keys],
    };
    let [partitions, peers] =
        find_groups(stream, &kernels, table, keys, window.partition_keys, order)?;
    let groups = Groups {
        partitions: partitions.view(stream)?,
        peers: peers.view(stream)?,
    };

    let kept = window.keep.map(|(ranking, max_rank)| {
        let (mut kept, blocks) = (bitmap(stream, table.rows)?, bitmap_threads(table.rows));
        let bits = kept.write_on(stream)?;
        // SAFETY: the bitmap has a bit for each thread.
        unsafe { kernels.mark_kept(stream, blocks, groups, ranking.into(), max_rank, rows, bits) }?;
        Marks::new(stream, kept).map(|marks| marks.positions)
    });
    let kept = kept.transpose()?;
    let len = kept.as_ref().map_or(table.rows, DeviceBuffer::len);
    let positions = kept
        .as_ref()
        .map_or(Ok(DevicePtr::NULL), |kept| kept.read_on(stream))?;

    let (blocks, count) = (thread_each(len), len as u64);
    let column = |fill: &dyn Fn(DevicePtr<u32>) -> Result<()>| {
        let mut column = stream.uninit::<u32>(len)?;
        fill(column.write_on(stream)?).map(|()| column)
    };
    let rank = |ranking: Ranking| {
        // SAFETY: the column has an item for each position that is kept.
        column(&|ranks| unsafe {
            kernels.rank_rows(
                stream,
                blocks,
                groups,
                ranking.into(),
                positions,
                count,
                ranks,
            )
        })
    };
    let shift = |offset: i64, default: u32| {
        // SAFETY: the same, and the order has an item for each row.
        column(&|to| unsafe {
            kernels.shift_rows(
                stream, blocks, groups, order, rows, offset, default, positions, count, to,
            )
        })
    };
    let mut default_rows = table.rows as u32..;
    let functions = window
        .functions
        .iter()
        .map(|(_, function)| match *function {
            WindowFunction::Ranking(ranking) => Ok(OutputColumn::Numbers(rank(ranking)?.into())),
            WindowFunction::Shift { column, offset, .. } => {
                let rows = shift(offset, default_rows.next().unwrap_or_default())?;
                Ok(OutputColumn::RowsOrDefaults(
                    &layout.trees[column],
                    rows.into(),
                ))
            }
        });
    let functions = functions.collect::<Result<_>>()?;
    Ok(match kept {
        Some(_) => (Permutation::new(shift(0, 0)?), functions),
        None => (permutation, functions),
    })
}

/// Where partitions start, and where groups of rows that tie on all keys do.
fn find_groups(
    stream: &Stream,
    kernels: &WindowKernels,
    table: &DeviceTable,
    keys: &[Key],
    partition_keys: usize,
    order: DevicePtr<u32>,
) -> Result<[Marks; 2]> {
    let fields: Vec<_> = keys.iter().map(|key| key.fields(0)).collect();
    let partition_fields = fields[..partition_keys].concat().len() as u32;
    let fields = stream.upload(&fields.concat())?;
    let (mut partitions, mut peers) = (bitmap(stream, table.rows)?, bitmap(stream, table.rows)?);
    // SAFETY: the order has an item for each row, and the bitmaps a bit for each thread.
    unsafe {
        kernels.mark_groups(
            stream,
            bitmap_threads(table.rows),
            RowOrder::new(stream, table, &fields)?,
            partition_fields,
            order,
            table.rows as u64,
            partitions.write_on(stream)?,
            peers.write_on(stream)?,
        )
    }?;
    Ok([Marks::new(stream, partitions)?, Marks::new(stream, peers)?])
}
