//! Takes over DataFusion's writes of sorted rows to files.
//!
//! [`rule`] puts a [`SortedSink`] in place of DataFusion's sink, unless [`planner`] has found that
//! the table needs its own. Parquet goes to our writer, and other formats to DataFusion's
//! [`builtin`] encoders.

mod builtin;
mod order;
mod planner;
mod rule;
mod sink;

pub use planner::SinkKeeper;
pub use rule::{SortedParquetRule, keeps_order_of, takes_writes};
pub use sink::SortedSink;
