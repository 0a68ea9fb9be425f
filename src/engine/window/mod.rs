//! Window functions and ordered aggregates, from the sorted order of a table's rows.
//!
//! 1. Bitmaps mark where partitions and groups of peers start (`sorted.rs`). Ranks follow from those.
//! 2. Every other function has a frame for each row: a range of sorted positions (`frames.rs`). An
//!    aggregate has one for each group.
//! 3. A third bitmap marks the rows that the function reads, given its `FILTER` and its nulls. Counting
//!    marks gives `count`, and finding the nth gives `lag`, `first_value` or a percentile.
//! 4. Sums, minimums and maximums are reductions of the frames (`functions.rs`).

mod evaluate;
mod frames;
mod functions;
mod kernels;
mod sorted;

pub(super) use evaluate::{default_rows, evaluate};
pub(super) use kernels::window_program;
