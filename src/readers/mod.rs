//! DataFusion's file readers, set up so that no value changes and no row is lost on the way in.
//!
//! ```no_run
//! use datafusion::prelude::SessionContext;
//! use datafusion_gpu_sort::GpuSortExt;
//! use datafusion_gpu_sort::readers::with_file_readers;
//!
//! # async fn run() -> datafusion::error::Result<()> {
//! let ctx = with_file_readers(SessionContext::new().with_gpu_sort())?;
//! let sorted = ctx.sql("SELECT * FROM 'sales.csv' ORDER BY day").await?;
//! # Ok(()) }
//! ```

mod arrow_ipc;
mod copy;
mod format;
mod lineage;
pub(crate) mod listing;
mod memory;
mod origin;
pub(crate) mod parquet;
mod partitions;
pub(crate) mod range_index;
mod range_index_view;
pub(crate) mod reader;
mod tables;
mod target;
mod text;

use std::sync::Arc;

use datafusion::catalog::DynamicFileCatalog;
use datafusion::common::Result;
use datafusion::prelude::SessionContext;

use self::copy::CopyOptionsRule;
use self::format::{EXTENSIONS, FormatFactory};
pub use self::memory::{with_categories_noted, with_notes_applied};
use self::partitions::EscapedPartitionsRule;
pub use self::range_index::with_index_column;
use self::tables::{ExternalTables, NamedFiles};

/// Gives a session the readers of the shell and the Python package.
///
/// They serve files that a query names in quotes, which this enables, and `CREATE EXTERNAL TABLE`.
/// `read_parquet`, `register_csv` and their like make DataFusion's own readers, whatever the session.
pub fn with_file_readers(ctx: SessionContext) -> Result<SessionContext> {
    let shared = ctx.state_ref();
    let mut state = shared.write();
    let execution = &mut state.config_mut().options_mut().execution;
    execution.listing_table_ignore_subdirectory = false;
    execution.parquet.skip_metadata = false;

    for (extension, kind) in EXTENSIONS {
        state.register_file_format(Arc::new(FormatFactory::new(extension, kind)), true)?;
        let (tables, name) = (state.table_factories_mut(), extension.to_uppercase());
        let builtin = tables.remove(&name);
        tables.insert(name, Arc::new(ExternalTables { builtin }));
    }
    let catalogs = state.catalog_list().clone();
    drop(state);
    let named_files = Arc::new(NamedFiles::new(ctx.state_weak_ref()));
    ctx.register_catalog_list(Arc::new(DynamicFileCatalog::new(catalogs, named_files)));
    ctx.add_analyzer_rule(Arc::new(CopyOptionsRule));
    ctx.add_optimizer_rule(Arc::new(EscapedPartitionsRule));
    Ok(ctx)
}
