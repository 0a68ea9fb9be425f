//! The commands that the shell and `python -m datafusion_gpu_sort` share.

mod check;
mod sort;

use clap::Subcommand;

pub use check::Check;
pub use sort::Sort;

/// A command line after the program's name.
#[derive(Subcommand)]
pub enum Command {
    /// Find the GPUs, fill the kernel cache, and compare their sorts with DataFusion's
    Check(Check),
    /// Rewrite Parquet files in order, and change nothing else about them
    Sort(Box<Sort>),
}

/// Logs to standard error: errors and advice, or else what `RUST_LOG` asks for. It keeps any earlier logger.
pub fn start_log() {
    let filter = env_logger::Env::new().default_filter_or(
        "error,datafusion_gpu_sort::policy=warn,datafusion_gpu_sort::files=warn",
    );
    env_logger::try_init_from_env(filter).ok();
}
