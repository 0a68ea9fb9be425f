//! The Arrow engine against a stable sort on the host. It has no CPU path, so the GPU always runs.

mod harness;
mod host;
mod memory;
mod narrow;
mod order;
mod runs;
