//! The device sorts against the standard library's stable sort, on whichever GPU is present.

mod data;
mod harness;
mod limits;
mod merge;
mod radix;
mod record;
mod refusals;
mod scan;
mod segmented;
mod tile;
