//! Rewrites Parquet files in order, and changes nothing else about them.
//!
//! ```no_run
//! use datafusion_gpu_sort::files::FileSort;
//!
//! # async fn run() -> datafusion::error::Result<()> {
//! let sort = FileSort::new(["events/"], "events/", ["visitor".parse()?, "at:desc".parse()?]);
//! println!("{}", sort.replace(true).run().await?);
//! # Ok(()) }
//! ```

mod builder;
mod cluster;
mod codecs;
mod columns;
mod footer_entries;
mod job;
mod key;
mod layout;
mod location;
mod memory;
mod output;
mod pool;
mod query;
mod resident;
mod run;
mod scan;
mod session;
mod source;
mod spill;
mod summary;
mod target;
mod work_folder;

pub use builder::{FileSort, parse_size};
pub use key::Key;
pub use summary::SortedFiles;
