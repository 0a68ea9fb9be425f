//! A run's chunks, indexed so that a kernel can find any row. They are never concatenated.

use std::sync::Arc;

use super::directory::Directory;
use super::narrow::Bounds;
use super::tree::{Kind, Node};
use super::upload::{DeviceChunk, KeptOnHost, Part};
use crate::device::{DeviceBuffer, DevicePtr, Stream, kernel_struct};
use crate::{Error, Result};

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
    starts: Vec<u32>,
    /// For each column, what all its chunks point to.
    kept: Vec<KeptOnHost>,
    _index: DeviceBuffer<u8>,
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
        let Directory {
            starts,
            entries,
            shift,
        } = Directory::new(chunks.iter().map(|chunk| chunk.rows));
        let nodes = Vec::from_iter(trees.iter().flat_map(Node::flatten));
        let (mut parts, mut kept) = (Vec::new(), Vec::new());
        for column in 0..chunks[0].parts.len() {
            let kind = nodes.get(column).map(|node| node.kind);
            kept.push(join_parts(&chunks, column, kind, &mut parts)?);
        }

        stream.follow(uploads)?;
        chunks
            .iter()
            .try_for_each(|chunk| chunk.slab.read_on(stream).map(drop))?;
        let sections: [&[u8]; 3] = [
            bytemuck::cast_slice(&parts),
            bytemuck::cast_slice(&starts),
            bytemuck::cast_slice(&entries),
        ];
        let index = stream.upload(&sections.concat())?;
        let base = index.read_on(stream)?;
        let chunk_starts = base.offset(sections[0].len()).cast();
        let view = TableView {
            chunk_starts,
            directory: chunk_starts.offset(starts.len()),
            parts: base.cast(),
            chunks: chunks.len() as u32,
            directory_shift: shift,
        };
        Ok(Self {
            rows,
            view,
            chunks,
            starts,
            kept,
            _index: index,
        })
    }

    /// The chunks that hold the rows to sort, each with its first row.
    fn sorted_chunks(&self) -> impl Iterator<Item = (usize, &DeviceChunk)> {
        let starts = self.starts.iter().map(|start| *start as usize);
        starts
            .zip(self.chunks.iter().map(Arc::as_ref))
            .take_while(|(start, _)| *start < self.rows)
    }

    /// Whether any row to sort is null.
    pub fn has_nulls(&self, column: usize) -> bool {
        self.sorted_chunks()
            .any(|(_, chunk)| chunk.parts[column].has_nulls)
    }

    /// The same with the rows that follow those.
    pub(super) fn has_nulls_anywhere(&self, column: usize) -> bool {
        (self.chunks.iter()).any(|chunk| chunk.parts[column].has_nulls)
    }

    pub fn first_valid_row(&self, column: usize) -> Option<usize> {
        self.sorted_chunks()
            .find_map(|(start, chunk)| Some(start + chunk.parts[column].first_valid_row?))
    }

    /// Those of a column that is narrowed in every chunk that has some of it.
    pub(super) fn bounds(&self, column: usize) -> Option<Bounds> {
        let parts = self.chunks.iter().map(|chunk| &chunk.parts[column]);
        let each = parts.filter(|part| part.len > 0).map(|part| part.bounds);
        each.reduce(|all, next| Some(all?.union(next?)))?
    }

    /// How many items a column has, which inside a list is not the number of rows.
    pub(super) fn len_of(&self, column: usize) -> usize {
        self.chunks
            .iter()
            .map(|chunk| chunk.parts[column].len)
            .sum()
    }

    pub(super) fn kept_on_host(&self, column: usize) -> &KeptOnHost {
        &self.kept[column]
    }

    /// The size of the columns at their full width.
    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes).sum()
    }
}

/// Appends each chunk's part of a column to `parts`. Every chunk numbered its codes and text buffers
/// from 0, and its part now adds where they are in the result.
fn join_parts(
    chunks: &[Arc<DeviceChunk>],
    column: usize,
    kind: Option<Kind>,
    parts: &mut Vec<Part>,
) -> Result<KeptOnHost> {
    let mut all = KeptOnHost::default();
    for uploaded in chunks.iter().map(|chunk| &chunk.parts[column]) {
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
