//! A sorted run on the device, and the columns that come out of it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::host_gather::HostTable;
use super::task::Form;
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Stream};
use crate::engine::WindowFunction;
use crate::engine::context::SortContext;
use crate::engine::narrow::{Bounds, Narrowing};
use crate::engine::order::{WindowColumns, sort_rows};
use crate::engine::upload::Table;

/// What a run yields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// The sort's output columns and window functions.
    Final,
    /// Every column that was pushed, to be merged later.
    Rows,
}

pub(super) struct Output {
    /// The row numbers to gather, or the ranks.
    pub rows: DevicePtr<u32>,
    pub form: Form,
    pub width: usize,
    /// How the values cross the link, if in fewer bytes than `width`.
    pub narrowing: Option<Narrowing>,
    pub has_nulls: bool,
    /// The column on the device, unless the form is `Numbers`.
    pub column: usize,
    /// The input column, if the host gathers it by the numbers.
    pub host_column: Option<usize>,
}

impl Output {
    /// The bytes of an item on the link.
    pub fn sent_width(&self) -> usize {
        self.narrowing
            .map_or(self.width, |narrowing| narrowing.width)
    }
}

pub(crate) struct SortedRun {
    pub(super) table: Table,
    pub(super) host: HostTable,
    pub(super) schema: SchemaRef,
    pub(super) outputs: Vec<Output>,
    /// How many rows come out.
    pub(super) rows: usize,
    _orders: WindowColumns,
}

impl SortedRun {
    /// About the bytes of a row that comes out, and at least 1.
    pub(super) fn row_bytes(&self) -> usize {
        let widths: usize = self.outputs.iter().map(|output| output.width).sum();
        let has_text = self.outputs.iter().any(|output| output.form.has_text());
        let stored = if has_text {
            self.table.bytes() / self.table.rows
        } else {
            0
        };
        widths.max(stored).max(self.host.row_bytes()).max(1)
    }

    /// Queues the sort. Other streams can gather from it once `stream` is synchronised.
    pub fn new(context: &SortContext, stream: &Stream, table: Table, shape: Shape) -> Result<Self> {
        let SortContext { spec, layout, .. } = context;
        let order = sort_rows(stream, &table, &layout.keys)?;
        let orders = match spec.window.as_ref().filter(|_| shape == Shape::Final) {
            Some(window) => WindowColumns::compute(stream, &table, &layout.keys, window, order)?,
            None => WindowColumns {
                order,
                functions: Vec::new(),
            },
        };
        let (schema, columns) = match shape {
            Shape::Final => (spec.output_schema(), spec.output_columns),
            Shape::Rows => (Arc::clone(&spec.schema), spec.schema.fields().len()),
        };

        let numbers = |rows, width| Output {
            rows,
            form: Form::Numbers,
            width,
            narrowing: Bounds::U32.narrowing(width),
            has_nulls: false,
            column: 0,
            host_column: None,
        };
        let gather = |source: usize, rows| match layout.places[source] {
            None => Output {
                host_column: Some(source),
                ..numbers(rows, 4)
            },
            Some(column) => {
                let (form, width) = Form::of(
                    spec.schema.field(source).data_type(),
                    layout.columns[column].storage,
                );
                Output {
                    rows,
                    form,
                    width,
                    narrowing: table.bounds(column).and_then(|all| all.narrowing(width)),
                    has_nulls: table.has_nulls(column),
                    column,
                    host_column: None,
                }
            }
        };
        let address = |rows: &DeviceBuffer<u32>| rows.read_on(stream);
        let sorted = address(&orders.order)?;
        let mut outputs: Vec<_> = (0..columns).map(|source| gather(source, sorted)).collect();
        for ((_, function), rows) in spec.functions().iter().zip(&orders.functions) {
            outputs.push(match function {
                WindowFunction::Ranking(_) => numbers(address(rows)?, 8),
                WindowFunction::Shift {
                    column, default, ..
                } => {
                    let output = gather(*column, address(rows)?);
                    let has_null_default = output.host_column.is_none() && default.is_null(0);
                    Output {
                        has_nulls: output.has_nulls || has_null_default,
                        ..output
                    }
                }
            });
        }
        let rows = orders.order.len().min(spec.limit.unwrap_or(usize::MAX));
        Ok(Self {
            host: HostTable::new(table.host_rows()),
            table,
            schema,
            outputs,
            rows,
            _orders: orders,
        })
    }
}
