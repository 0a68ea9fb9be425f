//! Sorts and scans of device buffers. They need no DataFusion, and know no Arrow.
//!
//! | Sort | Order | Stable | Scope |
//! |---|---|---|---|
//! | [`RadixSort`] | numbers, or a record's fields ([`Decomposer`]) | yes | a buffer, or its [`Segments`] |
//! | [`MergeSort`] | any [`Comparator`] | yes | a buffer, or its [`Segments`] |
//! | [`TileSort`] | any [`Comparator`] | with [`BlockAlgorithm::StableMerge`] | each warp's or block's tile |
//!
//! All three run through the trait [`Sort`], on keys alone or with values of any plain type, and in
//! any form of [`Buffers`]. A call checks its arguments, queues its work on the stream and returns.
//! A call that is refused leaves the data as it was. A buffer holds at most [`MAX_ITEMS`] items.
//!
//! ```
//! use datafusion_gpu_sort::device::{Device, DeviceSelector};
//! use datafusion_gpu_sort::primitives::{Direction, RadixSort, Sort};
//!
//! let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
//! let mut scores = stream.upload(&[0.5f32, 2.0, -1.0])?;
//! let mut players = stream.upload(&[7u32, 8, 9])?;
//! RadixSort::new()
//!     .direction(Direction::Descending)
//!     .sort_pairs(&stream, &mut scores, &mut players)?;
//! assert_eq!(stream.download(&players)?, [8, 7, 9]);
//! # Ok::<(), datafusion_gpu_sort::Error>(())
//! ```
//!
//! Your own kernels can include the warp and block sorts, as `examples/block_sort.rs` does.

mod buffers;
mod checks;
mod comparator;
mod launch;
mod merge;
mod number;
mod permutation;
mod radix;
mod radix_kernels;
mod radix_levels;
mod range_reduce;
mod record;
mod request;
mod scan;
mod segments;
mod sort;
mod tile;
mod tuning;

pub use buffers::{Buffers, DoubleBuffer};
pub use checks::{count_out_of_order, is_sorted};
pub use comparator::Comparator;
pub use merge::MergeSort;
pub use number::{Direction, Number};
pub use radix::{RadixSort, sort};
pub(crate) use range_reduce::{Ranges, Reduction, range_reduce_program, reduce_ranges};
pub use record::Decomposer;
pub use scan::{Counter, exclusive_scan};
pub use segments::Segments;
pub use sort::Sort;
pub use tile::{BlockAlgorithm, Layout, TileSort};
pub use tuning::{Shape, Tuning};

pub use crate::error::{InvalidSort, MAX_ITEMS};

/// Every built-in program, and a sample of those that are built around a comparator.
#[cfg(test)]
pub(crate) fn variants(target: &crate::device::Target) -> Vec<crate::device::Program> {
    let mut programs = vec![checks::variant(), permutation::variant()];
    programs.extend(scan::variants());
    programs.extend(radix_levels::variants(target));
    programs.extend(merge::variants(target));
    programs.extend(tile::variants(target));
    programs
}
