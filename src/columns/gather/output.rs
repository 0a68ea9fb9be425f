//! The arrays that a gather writes, and where each one reads.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};

use super::sizes::GatherLimits;
use super::task::{Form, GatherKernels, Selection, gather_program};
use crate::Result;
use crate::columns::host::HostValues;
use crate::columns::narrow::{Bounds, Narrowing};
use crate::columns::size::Allocations;
use crate::columns::table::DeviceTable;
use crate::columns::tree::{Kind, Node, Storage};
use crate::device::{DeviceBuffer, DevicePtr, Stream};

/// Where a column of the output comes from. Each buffer has an item for each row.
pub(crate) enum OutputColumn<'a> {
    /// These rows of a column of the table.
    Rows(&'a Node, Arc<DeviceBuffer<u32>>),
    /// The same, where the rows may be defaults that follow the table's own.
    RowsOrDefaults(&'a Node, Arc<DeviceBuffer<u32>>),
    /// These numbers, as `UInt64`.
    Numbers(Arc<DeviceBuffer<u32>>),
}

/// What the download adds to an array from the host's memory.
pub(in crate::columns) enum HostPart {
    Nothing,
    /// Its views may point into the buffers that this column of the table keeps there.
    Text {
        column: usize,
        /// Those buffers are worth freeing if the rows have less text than this each.
        sparse_below: usize,
    },
    /// It comes down as codes.
    Values(HostValues),
}

/// How many items an array has: so many for each row, or for each item of a list with offsets.
#[derive(Clone, Copy)]
pub(super) struct ItemCount {
    /// The list's place among the output's arrays.
    pub list: Option<usize>,
    pub times: usize,
}

/// One array in the tree of an output column.
pub(in crate::columns) struct OutputArray {
    pub data_type: DataType,
    /// The places of its children among the output's arrays.
    pub children: Vec<usize>,
    pub form: Form,
    pub width: usize,
    /// How the values cross PCIe, if in fewer bytes than `width`.
    pub narrowing: Option<Narrowing>,
    pub has_nulls: bool,
    pub host: HostPart,
    /// About the bytes that the host allocates for each item.
    pub(super) host_bytes: usize,
    pub(super) selection: Selection,
    pub(super) items: ItemCount,
}

impl OutputArray {
    /// The bytes of an item in a transfer.
    pub fn sent_width(&self) -> usize {
        self.narrowing
            .map_or(self.width, |narrowing| narrowing.width)
    }
}

/// A table, and all that is to be gathered from it.
pub(in crate::columns) struct Selected {
    pub table: DeviceTable,
    pub schema: SchemaRef,
    /// The trees of all columns, depth first.
    pub arrays: Vec<OutputArray>,
    /// Where each column's tree starts in `arrays`.
    pub roots: Vec<usize>,
    pub(super) rows: usize,
    pub(super) kernels: GatherKernels,
    /// What the selections point to.
    buffers: Vec<Arc<DeviceBuffer<u32>>>,
}

/// What the arrays of a tree take from the one above them.
#[derive(Clone)]
struct Parent {
    selection: Selection,
    lists: Vec<u32>,
    items: ItemCount,
    reads_defaults: bool,
}

impl Selected {
    pub(super) fn new(
        stream: &Stream,
        table: DeviceTable,
        schema: SchemaRef,
        columns: Vec<OutputColumn<'_>>,
        limits: &GatherLimits,
    ) -> Result<Self> {
        let mut selected = Self {
            table,
            schema,
            arrays: Vec::new(),
            roots: Vec::new(),
            rows: limits.rows,
            kernels: GatherKernels::load(stream.device(), gather_program())?,
            buffers: Vec::new(),
        };
        for column in columns {
            let (node, rows, reads_defaults) = match column {
                OutputColumn::Rows(node, rows) => (Some(node), rows, false),
                OutputColumn::RowsOrDefaults(node, rows) => (Some(node), rows, true),
                OutputColumn::Numbers(numbers) => (None, numbers, false),
            };
            let top = Parent {
                selection: Selection {
                    rows: rows.read_on(stream)?,
                    lists: DevicePtr::NULL,
                    row_count: limits.rows as u64,
                    depth: 0,
                    column: 0,
                },
                lists: Vec::new(),
                items: ItemCount {
                    list: None,
                    times: 1,
                },
                reads_defaults,
            };
            selected.buffers.push(rows);
            selected.roots.push(selected.arrays.len());
            match node {
                Some(node) => selected.add_tree(stream, node, top, limits.kept_rows)?,
                None => selected.arrays.push(OutputArray {
                    narrowing: Bounds::U32.narrowing(8),
                    ..top.array(DataType::UInt64, Form::Numbers, 8)
                }),
            }
        }
        Ok(selected)
    }

    fn add_tree(
        &mut self,
        stream: &Stream,
        node: &Node,
        mut parent: Parent,
        kept_rows: Option<usize>,
    ) -> Result<()> {
        let index = self.arrays.len();
        self.arrays.push(self.describe(node, &parent, kept_rows));
        if let Kind::List | Kind::FixedSizeList(_) = node.kind {
            parent.lists.push(node.id as u32);
            let lists = self.buffers.push_mut(stream.upload(&parent.lists)?.into());
            parent.selection.lists = lists.read_on(stream)?;
            parent.selection.depth += 1;
            parent.items = match node.kind {
                Kind::FixedSizeList(size) => ItemCount {
                    times: parent.items.times * size,
                    ..parent.items
                },
                _ => ItemCount {
                    list: Some(index),
                    times: 1,
                },
            };
        }
        for child in &node.children {
            let next = self.arrays.len();
            self.arrays[index].children.push(next);
            self.add_tree(stream, child, parent.clone(), kept_rows)?;
        }
        Ok(())
    }

    fn describe(&self, node: &Node, parent: &Parent, kept_rows: Option<usize>) -> OutputArray {
        use DataType::{Binary, LargeBinary, LargeList, LargeUtf8, Utf8};
        let (table, column, data_type) = (&self.table, node.id, node.field.data_type());
        let (form, width) = match (node.kind, data_type) {
            (Kind::Flat(Storage::Fixed(width @ (1 | 2 | 4 | 8 | 16))), _) => (Form::Fixed, width),
            (Kind::Flat(Storage::Fixed(width)), _) => (Form::Wide, width),
            (Kind::Flat(Storage::Bits), _) => (Form::Bits, 0),
            (Kind::Flat(Storage::Text), Utf8 | Binary) => (Form::Offsets, 4),
            (Kind::Flat(Storage::Text), LargeUtf8 | LargeBinary) => (Form::Offsets, 8),
            (Kind::Flat(Storage::Text), _) => (Form::Views, 16),
            (Kind::List, LargeList(_)) => (Form::List, 8),
            (Kind::List, _) => (Form::List, 4),
            (Kind::Struct | Kind::FixedSizeList(_), _) => (Form::Validity, 0),
            (Kind::Dictionary | Kind::OnHost, _) => (Form::Fixed, 4),
        };
        let mut array = parent.array(data_type.clone(), form, width);
        array.selection.column = column as u32;
        array.narrowing = table.bounds(column).and_then(|all| all.narrowing(width));
        array.has_nulls = match parent.reads_defaults {
            true => table.has_nulls_anywhere(column),
            false => table.has_nulls(column),
        };

        let kept = table.kept_on_host(column);
        let items_in = |rows: usize| rows.saturating_mul(table.len_of(column).div_ceil(table.rows));
        if let Kind::Dictionary | Kind::OnHost = node.kind {
            let values = HostValues::new(&node.field, &kept.values, items_in(self.rows));
            array.width = values.code_type(data_type).primitive_width().unwrap_or(4);
            array.narrowing = Bounds::below(kept.values.codes()).narrowing(array.width);
            array.host_bytes = values.bytes_per_code();
            array.host = HostPart::Values(values);
        } else if !kept.text.is_empty() {
            let mut text = Allocations::default();
            kept.text.iter().for_each(|buffer| text.add(buffer));
            let sparse_below = kept_rows.map_or(0, |rows| text.bytes() / 2 / items_in(rows).max(1));
            array.host = HostPart::Text {
                column,
                sparse_below,
            };
        }
        array
    }

    /// About the bytes of a row that comes out, and at least 1.
    pub(super) fn row_bytes(&self) -> usize {
        let arrays = self.arrays.iter();
        let widths: usize = arrays.map(|array| array.width + array.host_bytes).sum();
        let varies = |array: &OutputArray| array.form.is_measured() || array.selection.depth > 0;
        let stored = match self.arrays.iter().any(varies) {
            true => self.table.bytes() / self.table.rows,
            false => 0,
        };
        widths.max(stored).max(1)
    }
}

impl Parent {
    fn array(&self, data_type: DataType, form: Form, width: usize) -> OutputArray {
        OutputArray {
            data_type,
            children: Vec::new(),
            form,
            width,
            narrowing: None,
            has_nulls: false,
            host: HostPart::Nothing,
            host_bytes: 0,
            selection: self.selection,
            items: self.items,
        }
    }
}
