//! A run's chunks, indexed so that a kernel can find any row. They are never concatenated.

use std::sync::Arc;

use arrow::datatypes::FieldRef;

use super::directory::Directory;
use super::narrow::Bounds;
use super::tree::{Kind, Node};
use super::upload::{DeviceChunk, KeptOnHost, Part, UploadedPart};
use crate::device::{DeviceBuffer, DevicePtr, Stream, kernel_struct};
use crate::{Error, Result};

/// That of the widest number.
const MAX_COMPUTED_WIDTH: usize = 32;

kernel_struct! {
    /// A table as a kernel argument. `kernels/arrow/table.h` describes the fields.
    pub(crate) struct TableView as "Table" {
        chunk_starts: DevicePtr<u32>,
        directory: DevicePtr<u32>,
        parts: DevicePtr<Part>,
        chunks: u32,
        directory_shift: u32,
    }
}

pub(crate) struct DeviceTable {
    /// The rows to sort. Rows after them are the defaults of window functions.
    pub rows: usize,
    pub view: TableView,
    chunks: Vec<Arc<DeviceChunk>>,
    directory: Directory,
    columns: Vec<Column>,
    /// Column by column, then chunk by chunk.
    parts: Vec<Part>,
    /// What the view and the parts of computed columns point to.
    buffers: Vec<DeviceBuffer<u8>>,
}

/// What is known of a column over all its chunks.
#[derive(Default)]
pub(super) struct Column {
    /// How many items it has, which inside a list is not the number of rows.
    pub len: usize,
    /// Among the rows to sort, as is the next.
    pub has_nulls: bool,
    first_valid_row: Option<usize>,
    pub has_null_defaults: bool,
    /// Set if it is narrowed in every chunk that has a value.
    pub bounds: Option<Bounds>,
    pub kept: KeptOnHost,
}

/// A column that a kernel has written, in one piece.
pub(crate) struct ComputedColumn {
    pub kind: ComputedValues,
    pub values: DeviceBuffer<u8>,
    /// `None` if there are no nulls.
    pub validity: Option<DeviceBuffer<u32>>,
    pub len: usize,
    pub null_count: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ComputedValues {
    /// As Arrow has them.
    Plain,
    /// 64-bit integers, stored as `u32`.
    Counts,
    /// The `u32` offsets of lists.
    ListOffsets,
}

impl DeviceTable {
    /// Indexes `chunks` and waits for their uploads, so that any stream can read them. A stream
    /// other than `stream` must be synchronised before the table drops.
    ///
    /// The chunks have a part for each node of `trees`, and then any other flat columns.
    pub fn new(
        stream: &Stream,
        uploads: &Stream,
        trees: &[Node],
        chunks: Vec<Arc<DeviceChunk>>,
        rows: usize,
    ) -> Result<Self> {
        let directory = Directory::new(chunks.iter().map(|chunk| chunk.rows));
        let sorted_chunks = directory
            .starts
            .partition_point(|start| (*start as usize) < rows);
        let nodes = Vec::from_iter(trees.iter().flat_map(Node::flatten));
        let (mut parts, mut columns) = (Vec::new(), Vec::new());
        for column in 0..chunks[0].parts.len() {
            let uploaded = Vec::from_iter(chunks.iter().map(|chunk| &chunk.parts[column]));
            let (sorted, defaults) = uploaded.split_at(sorted_chunks);
            let mut first_rows = directory.starts.iter().zip(sorted);
            let with_values = uploaded
                .iter()
                .filter(|part| part.len > 0 && part.first_valid_row.is_some());
            columns.push(Column {
                len: uploaded.iter().map(|part| part.len).sum(),
                has_nulls: sorted.iter().any(|part| part.has_nulls),
                first_valid_row: first_rows
                    .find_map(|(start, part)| Some(*start as usize + part.first_valid_row?)),
                has_null_defaults: defaults.iter().any(|part| part.has_nulls),
                bounds: (with_values.map(|part| part.bounds))
                    .reduce(|all, next| Some(all?.union(next?)))
                    .flatten(),
                kept: join_parts(
                    &uploaded,
                    nodes.get(column).map(|node| node.kind),
                    &mut parts,
                )?,
            });
        }

        stream.follow(uploads)?;
        chunks
            .iter()
            .try_for_each(|chunk| chunk.slab.read_on(stream).map(drop))?;
        let (view, index) = upload_index(stream, &directory, &parts)?;
        Ok(Self {
            rows,
            view,
            chunks,
            directory,
            columns,
            parts,
            buffers: vec![index],
        })
    }

    /// A table of one column, from values that are on the device and have no nulls.
    pub fn of_values(
        stream: &Stream,
        field: &FieldRef,
        values: DeviceBuffer<u8>,
        rows: usize,
    ) -> Result<Self> {
        let directory = Directory::new([rows].into_iter());
        let (view, index) = upload_index(stream, &directory, &[])?;
        let mut table = Self {
            rows,
            view,
            chunks: Vec::new(),
            directory,
            columns: Vec::new(),
            parts: Vec::new(),
            buffers: vec![index],
        };
        let column = ComputedColumn {
            kind: ComputedValues::Plain,
            values,
            validity: None,
            len: rows,
            null_count: 0,
        };
        table.add_column(stream, field, column).map(|_| table)
    }

    /// Adds a column whose rows start at the table's first. In the rows of defaults it is null.
    pub fn add_column(
        &mut self,
        stream: &Stream,
        field: &FieldRef,
        column: ComputedColumn,
    ) -> Result<Node> {
        let mut keep = |buffer: DeviceBuffer<u8>| self.buffers.push_mut(buffer).read_on(stream);
        let (values, is_counts) = (keep(column.values)?, column.kind == ComputedValues::Counts);
        let validity = column.validity.map(|bits| keep(bits.cast()?)).transpose()?;
        let zeros = keep(stream.zeroed(MAX_COMPUTED_WIDTH)?)?;
        let part = |&first_row: &u32| {
            let is_default = first_row as usize >= self.rows;
            Part {
                values: if is_default { zeros } else { values },
                offsets: match column.kind {
                    ComputedValues::ListOffsets => values.cast(),
                    _ => DevicePtr::NULL,
                },
                validity: if is_default {
                    zeros
                } else {
                    validity.unwrap_or_default()
                },
                narrow_width: if is_counts { 4 } else { 0 },
                first_row: if is_default { 0 } else { first_row },
                ..Part::default()
            }
        };
        let parts = Vec::from_iter(self.directory.starts.iter().map(part));
        self.parts.extend(parts);
        let (view, index) = upload_index(stream, &self.directory, &self.parts)?;
        (self.view, self.buffers[0]) = (view, index);
        self.columns.push(Column {
            len: column.len,
            has_nulls: column.null_count > 0,
            // Only keys that are text need a row that is valid itself.
            first_valid_row: (column.null_count < column.len).then_some(0),
            has_null_defaults: true,
            bounds: is_counts.then_some(Bounds::U32),
            kept: KeptOnHost::default(),
        });
        let mut node = Node::new(field, &mut (self.columns.len() - 1));
        // A computed list has its items in another column.
        node.children.clear();
        Ok(node)
    }

    /// Those of a column that was added.
    pub fn computed_values(&self, column: &Node) -> DevicePtr<u8> {
        self.parts[column.id * self.directory.starts.len()].values
    }

    /// Whether any row to sort is null.
    pub fn has_nulls(&self, column: usize) -> bool {
        self.columns[column].has_nulls
    }

    pub fn first_valid_row(&self, column: usize) -> Option<usize> {
        self.columns[column].first_valid_row
    }

    pub(super) fn column(&self, column: usize) -> &Column {
        &self.columns[column]
    }

    /// The size of the columns at their full width.
    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes).sum()
    }
}

/// It waits for the stream.
fn upload_index(
    stream: &Stream,
    directory: &Directory,
    parts: &[Part],
) -> Result<(TableView, DeviceBuffer<u8>)> {
    let sections: [&[u8]; 3] = [
        bytemuck::cast_slice(parts),
        bytemuck::cast_slice(&directory.starts),
        bytemuck::cast_slice(&directory.entries),
    ];
    let index = stream.upload(&sections.concat())?;
    let base = index.read_on(stream)?;
    let chunk_starts = base.offset(sections[0].len()).cast();
    let view = TableView {
        chunk_starts,
        directory: chunk_starts.offset(directory.starts.len()),
        parts: base.cast(),
        chunks: directory.starts.len() as u32,
        directory_shift: directory.shift,
    };
    Ok((view, index))
}

/// Appends each chunk's part of a column to `parts`. Every chunk numbered its codes and text buffers
/// from 0, and its part now adds where they are in the result.
fn join_parts(
    chunks: &[&UploadedPart],
    kind: Option<Kind>,
    parts: &mut Vec<Part>,
) -> Result<KeptOnHost> {
    let mut all = KeptOnHost::default();
    for uploaded in chunks {
        let KeptOnHost { values, text } = &uploaded.kept;
        let first = match kind {
            Some(Kind::Dictionary) => all.values.find_or_append(values.arrays()),
            Some(Kind::OnHost) => all.values.append(values.arrays()),
            _ => all.text.len(),
        };
        all.text.extend_from_slice(text);
        parts.push_mut(uploaded.part).base += first as i64;
    }
    if all.values.codes().max(all.text.len()) >= u32::MAX as usize {
        let fault = "a column with 2^32 or more dictionary values or nested items on the host";
        return Err(Error::Unsupported(fault.into()));
    }
    Ok(all)
}
