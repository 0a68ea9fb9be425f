//! The commands that the shell and `python -m datafusion_gpu_sort` share.

mod check;
mod keys;

use std::io::Write;

use clap::Subcommand;
use datafusion::error::Result;

pub use check::Check;

/// A command line after the program's name.
#[derive(Subcommand)]
#[non_exhaustive]
pub enum Command {
    /// Find the GPUs, fill the kernel cache, and compare their sorts with DataFusion's
    Check(Check),
}

impl Command {
    /// Writes its report to `out`, and returns whether it succeeded.
    pub async fn run(self, out: &mut (dyn Write + Send)) -> Result<bool> {
        match self {
            Self::Check(check) => check.run(out).await,
        }
    }
}

/// Logs to standard error: errors and advice, or else what `RUST_LOG` asks for. It keeps any earlier logger.
pub fn start_log() {
    let filter = env_logger::Env::new().default_filter_or("error,datafusion_gpu_sort::policy=warn");
    env_logger::try_init_from_env(filter).ok();
}
