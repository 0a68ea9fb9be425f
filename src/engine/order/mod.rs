//! Finds the sorted order of a table's rows, on the device.

mod comparator;
mod kernels;
mod marks;
mod rows;

#[cfg(any(test, feature = "commands"))]
pub(crate) use comparator::comparator_program;
pub(super) use kernels::{RowOrder, order_program};
pub(super) use marks::{Marks, MarksView, bitmap, bitmap_threads};
pub(super) use rows::{Permutation, sort_rows, warm};
