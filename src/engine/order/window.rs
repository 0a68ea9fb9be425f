//! Window functions, from the boundaries between sorted rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Field, Schema};

use super::RowOrder;
use super::marks::{Marks, bitmap, bitmap_blocks};
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Stream};
use crate::engine::launch::{WINDOW, blocks_for, launch};
use crate::engine::upload::Table;
use crate::engine::{SortSpec, Window, WindowFunction};
use crate::keys::Key;

/// One row for each shift, which holds its default. They follow the table's rows, so that a default
/// is gathered like any other value.
pub(crate) fn default_rows(spec: &SortSpec) -> Result<Vec<RecordBatch>> {
    let fields = spec
        .schema
        .fields()
        .iter()
        .map(|field| Field::clone(field).with_nullable(true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let rows = spec.functions().iter().filter_map(|(_, function)| {
        let WindowFunction::Shift {
            column, default, ..
        } = function
        else {
            return None;
        };
        let mut columns: Vec<_> = schema
            .fields()
            .iter()
            .map(|field| new_null_array(field.data_type(), 1))
            .collect();
        columns[*column] = Arc::clone(default);
        Some(RecordBatch::try_new(Arc::clone(&schema), columns))
    });
    Ok(rows.collect::<Result<_, _>>()?)
}

/// The rows that come out of a window.
pub(crate) struct WindowColumns {
    pub order: DeviceBuffer<u32>,
    /// For each function: the ranks, or the rows that a shift reads.
    pub functions: Vec<DeviceBuffer<u32>>,
}

impl WindowColumns {
    pub fn compute(
        stream: &Stream,
        table: &Table,
        keys: &[Key],
        window: &Window,
        order: DeviceBuffer<u32>,
    ) -> Result<Self> {
        let (sorted, rows) = (order.read_on(stream)?, table.rows as u64);
        // Only ranks look at peers, and each key that is compared costs a gather.
        let keys = if window.has_ranks() {
            keys
        } else {
            &keys[..window.partition_keys]
        };
        let [partitions, peers] = find_groups(stream, table, keys, window.partition_keys, sorted)?;
        let groups = [partitions.view(stream)?, peers.view(stream)?];

        let kept = window.keep.map(|(ranking, most)| {
            let mut kept = bitmap(stream, table.rows)?;
            // SAFETY: the bitmap has a bit for each thread.
            unsafe {
                launch(
                    stream,
                    WINDOW,
                    "mark_kept",
                    bitmap_blocks(table.rows),
                    &[
                        &groups,
                        &(ranking as u32),
                        &most,
                        &rows,
                        &kept.write_on(stream)?,
                    ],
                )
            }?;
            Marks::new(stream, kept).map(|marks| marks.positions)
        });
        let kept = kept.transpose()?;
        let count = kept.as_ref().map_or(table.rows, DeviceBuffer::len);
        let positions = kept
            .as_ref()
            .map_or(Ok(DevicePtr::NULL), |kept| kept.read_on(stream))?;

        let column = |name, leading: &[&dyn crate::device::KernelArg]| {
            let mut column = stream.uninit::<u32>(count)?;
            let trailing: [&dyn crate::device::KernelArg; 3] =
                [&positions, &(count as u64), &column.write_on(stream)?];
            // SAFETY: both kernels end in these parameters, and write `count` items.
            unsafe {
                launch(
                    stream,
                    WINDOW,
                    name,
                    blocks_for(count),
                    &[leading, &trailing].concat(),
                )
            }?;
            Ok(column)
        };
        let shift = |offset: i64, default_row: u32| {
            column(
                "shift_rows",
                &[&groups, &sorted, &rows, &offset, &default_row],
            )
        };
        let mut default_row = table.rows as u32;
        let functions = window.functions.iter().map(|(_, function)| match function {
            WindowFunction::Ranking(ranking) => column("rank_rows", &[&groups, &(*ranking as u32)]),
            WindowFunction::Shift { offset, .. } => {
                default_row += 1;
                shift(*offset, default_row - 1)
            }
        });
        let functions = functions.collect::<Result<_>>()?;
        Ok(Self {
            order: if kept.is_some() { shift(0, 0)? } else { order },
            functions,
        })
    }
}

/// Where partitions start, and where groups of rows that tie on all keys do.
fn find_groups(
    stream: &Stream,
    table: &Table,
    keys: &[Key],
    partition_keys: usize,
    order: DevicePtr<u32>,
) -> Result<[Marks; 2]> {
    let fields: Vec<_> = keys.iter().map(|key| key.fields(0)).collect();
    let partition_fields = fields[..partition_keys].concat().len() as u32;
    let fields = stream.upload(&fields.concat())?;
    let (mut partitions, mut peers) = (bitmap(stream, table.rows)?, bitmap(stream, table.rows)?);
    let (keys, rows) = (RowOrder::new(stream, table, &fields)?, table.rows as u64);
    // SAFETY: the order has an item for each row, and the bitmaps a bit for each thread.
    unsafe {
        launch(
            stream,
            WINDOW,
            "mark_groups",
            bitmap_blocks(table.rows),
            &[
                &keys,
                &partition_fields,
                &order,
                &rows,
                &partitions.write_on(stream)?,
                &peers.write_on(stream)?,
            ],
        )
    }?;
    Ok([Marks::new(stream, partitions)?, Marks::new(stream, peers)?])
}
