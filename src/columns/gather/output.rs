//! The arrays that a gather writes, and where each one reads.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};

use super::sizes::GatherLimits;
use super::task::{Form, GatherKernels, Selection, gather_program};
use crate::Result;
use crate::columns::host::HostValues;
use crate::columns::narrow::{Bounds, Narrowing};
use crate::columns::size::Allocations;
use crate::columns::table::{Column, DeviceTable};
use crate::columns::tree::{Kind, Node, Storage};
use crate::device::{DeviceBuffer, DevicePtr, Stream};

/// Some rows of a column of the table, as a column of the output.
pub(crate) struct OutputColumn {
    node: Node,
    rows: Arc<DeviceBuffer<u32>>,
    reads_defaults: bool,
    items: Option<Box<Self>>,
}

impl OutputColumn {
    pub fn rows(node: Node, rows: Arc<DeviceBuffer<u32>>) -> Self {
        Self {
            node,
            rows,
            reads_defaults: false,
            items: None,
        }
    }

    /// The rows may be defaults that follow the table's own.
    pub fn rows_or_defaults(node: Node, rows: Arc<DeviceBuffer<u32>>) -> Self {
        Self {
            reads_defaults: true,
            ..Self::rows(node, rows)
        }
    }

    /// For all of a computed column of lists, in order: their items are these rows of `node`.
    pub fn with_items(self, node: Node, rows: Arc<DeviceBuffer<u32>>) -> Self {
        Self {
            items: Some(Box::new(Self::rows(node, rows))),
            ..self
        }
    }
}

/// What the download adds to an array from the host's memory.
pub(in crate::columns) enum HostPart {
    Nothing,
    /// Its views may point into the buffers that this column of the table keeps there.
    Text {
        column: usize,
        /// Rows with less text than this each get a copy of it, so that those buffers can be freed.
        max_copied_bytes: usize,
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
    /// Set if the selection has a row for each item of the list at this place, and not for each output row.
    pub(super) rows_of_list: Option<usize>,
}

impl OutputArray {
    /// The bytes of an item in a transfer.
    pub fn sent_width(&self) -> usize {
        self.narrowing
            .map_or(self.width, |narrowing| narrowing.width)
    }
}

/// A table, and all that is to be gathered from it.
pub(in crate::columns) struct GatherSource {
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
struct Enclosing {
    selection: Selection,
    lists: Vec<u32>,
    items: ItemCount,
    rows_of_list: Option<usize>,
    reads_defaults: bool,
}

impl GatherSource {
    pub(super) fn new(
        stream: &Stream,
        table: DeviceTable,
        schema: SchemaRef,
        columns: Vec<OutputColumn>,
        limits: &GatherLimits,
    ) -> Result<Self> {
        let mut source = Self {
            table,
            schema,
            arrays: Vec::new(),
            roots: Vec::new(),
            rows: limits.rows,
            kernels: GatherKernels::load(stream.device(), gather_program())?,
            buffers: Vec::new(),
        };
        for column in columns {
            source.roots.push(source.arrays.len());
            source.add_column(stream, column, None, limits.kept_rows)?;
        }
        Ok(source)
    }

    fn add_column(
        &mut self,
        stream: &Stream,
        column: OutputColumn,
        list: Option<usize>,
        kept_rows: Option<usize>,
    ) -> Result<()> {
        let top = Enclosing {
            selection: Selection {
                rows: column.rows.read_on(stream)?,
                lists: DevicePtr::NULL,
                row_count: 0,
                depth: 0,
                column: 0,
            },
            lists: Vec::new(),
            items: ItemCount { list, times: 1 },
            rows_of_list: list,
            reads_defaults: column.reads_defaults,
        };
        let index = self.arrays.len();
        self.buffers.push(column.rows);
        self.add_tree(stream, &column.node, top, kept_rows)?;
        let Some(items) = column.items else {
            return Ok(());
        };
        self.arrays[index].children.push(index + 1);
        // The lists have nearly every row, however few of them there are.
        self.add_column(stream, *items, Some(index), None)
    }

    fn add_tree(
        &mut self,
        stream: &Stream,
        node: &Node,
        mut parent: Enclosing,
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

    fn describe(&self, node: &Node, parent: &Enclosing, kept_rows: Option<usize>) -> OutputArray {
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
        let known @ Column { kept, .. } = table.column(column);
        array.narrowing = known.bounds.and_then(|all| all.narrowing(width));
        array.has_nulls = known.has_nulls || (parent.reads_defaults && known.has_null_defaults);

        let items_in = |rows: usize| rows.saturating_mul(known.len.div_ceil(table.rows));
        let rows = if parent.rows_of_list.is_some() {
            table.rows
        } else {
            self.rows
        };
        if let Kind::Dictionary | Kind::OnHost = node.kind {
            let values = HostValues::new(&node.field, &kept.values, items_in(rows));
            array.width = values.code_type(data_type).primitive_width().unwrap_or(4);
            array.narrowing = Bounds::below(kept.values.codes()).narrowing(array.width);
            array.host_bytes = values.bytes_per_code();
            array.host = HostPart::Values(values);
        } else if !kept.text.is_empty() {
            let mut text = Allocations::default();
            kept.text.iter().for_each(|buffer| text.add(buffer));
            let max_copied_bytes =
                kept_rows.map_or(0, |rows| text.bytes() / 2 / items_in(rows).max(1));
            array.host = HostPart::Text {
                column,
                max_copied_bytes,
            };
        }
        array
    }

    /// The bytes that the table has for each row that comes out.
    pub(super) fn stored_row_bytes(&self) -> usize {
        let has_lists_of_rows = self.arrays.iter().any(|array| array.rows_of_list.is_some());
        self.table.bytes()
            / if has_lists_of_rows {
                self.rows
            } else {
                self.table.rows
            }
    }

    /// About the bytes of a row that comes out, and at least 1.
    pub(super) fn row_bytes(&self) -> usize {
        let arrays = self.arrays.iter();
        let widths: usize = arrays.map(|array| array.width + array.host_bytes).sum();
        let varies = |array: &OutputArray| array.form.is_measured() || array.selection.depth > 0;
        let stored = match self.arrays.iter().any(varies) {
            true => self.stored_row_bytes(),
            false => 0,
        };
        widths.max(stored).max(1)
    }
}

impl Enclosing {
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
            rows_of_list: self.rows_of_list,
        }
    }
}
