//! A run's chunks, indexed so that a kernel can find any row. They are never concatenated.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::DeviceChunk;
use super::column::Part;
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Stream};
use crate::engine::directory::Directory;
use crate::engine::host::HostRows;
use crate::engine::narrow::Bounds;

/// A table as a kernel argument. `kernels/arrow/table.h` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct TableView {
    chunk_starts: DevicePtr<u32>,
    directory: DevicePtr<u32>,
    parts: DevicePtr<Part>,
    chunks: u32,
    directory_shift: u32,
}

pub(crate) struct Table {
    /// The rows to sort. Rows after them are the defaults of window functions.
    pub rows: usize,
    pub view: TableView,
    chunks: Vec<Arc<DeviceChunk>>,
    starts: Vec<u32>,
    _index: DeviceBuffer<u8>,
}

impl Table {
    /// Indexes `chunks` and waits for their uploads, so that any stream can read them. A stream
    /// other than `stream` must be synchronised before the table drops.
    pub fn new(
        stream: &Stream,
        uploads: &Stream,
        chunks: Vec<Arc<DeviceChunk>>,
        rows: usize,
    ) -> Result<Self> {
        let Directory {
            starts,
            entries,
            shift,
        } = Directory::new(chunks.iter().map(|chunk| chunk.rows));
        let of_column = |column: usize| chunks.iter().map(move |chunk| chunk.columns[column].part);
        let parts: Vec<Part> = (0..chunks[0].columns.len()).flat_map(of_column).collect();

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

    pub fn has_nulls(&self, column: usize) -> bool {
        self.sorted_chunks()
            .any(|(_, chunk)| chunk.columns[column].has_nulls)
    }

    pub fn first_valid_row(&self, column: usize) -> Option<usize> {
        self.sorted_chunks()
            .find_map(|(start, chunk)| Some(start + chunk.columns[column].first_valid_row?))
    }

    /// Those of a column that is narrowed in every chunk.
    pub(in crate::engine) fn bounds(&self, column: usize) -> Option<Bounds> {
        let each = self.chunks.iter().map(|chunk| chunk.columns[column].bounds);
        each.reduce(|all, next| Some(all?.union(next?)))?
    }

    /// The size of the columns at their full width.
    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes).sum()
    }

    /// All rows on the host, or none if every column is on the device.
    pub fn host_rows(&self) -> impl Iterator<Item = &HostRows> {
        self.chunks.iter().filter_map(|chunk| chunk.host.as_deref())
    }
}
