//! The Arrow engine against a stable sort on the host. It has no CPU path, so the GPU always runs.

mod columns;
mod harness;
mod host;
mod memory;
mod narrow;
mod order;
#[path = "../sql/random.rs"]
mod random;
mod runs;
mod shared_text;
