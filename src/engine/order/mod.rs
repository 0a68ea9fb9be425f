//! Finds the sorted order of a table's rows, on the device.

mod kernels;
mod marks;
mod rows;

pub(super) use kernels::{RowOrder, order_program};
pub(super) use marks::{Marks, MarksView, bitmap, bitmap_threads};
#[cfg(test)]
pub(super) use rows::comparator_program;
pub(super) use rows::{Permutation, sort_rows, warm};
