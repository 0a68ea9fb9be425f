//! Runs: as many rows as the device sorts at once. An input that is larger becomes several runs,
//! which wait on the host or on disk and are merged by further sorts on the device.
//!
//! ```text
//! open --full--> sealing --> stored in memory --the host is short--> stored on disk
//!  |                              '---------------.---------------------'
//!  '--the input ends in one run--> output <--merge-'
//! ```
//!
//! An [open](open::OpenRun) run takes rows. Sealing sorts it and takes it off the device, on a thread of
//! its own, while the next run fills. [`RunSet`] holds the runs of a sort in all these states.

mod merge_steps;
mod open;
mod partitions;
mod set;
mod sort;
mod spill;
mod stored;

pub(super) use set::RunSet;
pub use sort::SortedBatch;
