//! Sends rows to the device, a chunk of a few megabytes at a time.

mod arena;
mod chunk;
mod part;
mod references;
mod text;
mod writer;

pub(crate) use arena::Arena;
pub(crate) use chunk::DeviceChunk;
pub(crate) use part::{FlatColumn, OutgoingPart, TextPlace};
pub(super) use part::{Part, UploadedPart};
pub(super) use references::KeptOnHost;
pub(super) use writer::UploadWriter;
