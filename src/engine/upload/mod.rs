//! Sends rows to the device, a chunk of a few megabytes at a time.

mod arena;
mod chunk;
mod column;
mod table;
mod text;
mod writer;

pub(super) use arena::Arena;
pub(super) use chunk::DeviceChunk;
pub(super) use table::{Table, TableView};
pub(super) use writer::Writer;
