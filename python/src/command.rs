//! `python -m datafusion_gpu_sort`.

use clap::Parser;
use datafusion_gpu_sort::commands::Command;
use pyo3::prelude::*;

use crate::runtime::wait;

#[derive(Parser)]
#[command(
    version,
    about = "Sorts Arrow data with AMD and NVIDIA GPUs",
    no_binary_name = true,
    bin_name = "python -m datafusion_gpu_sort"
)]
struct Args {
    #[command(subcommand)]
    command: Command,
}

/// Runs a command line, and returns its exit status.
#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> PyResult<i32> {
    match Args::try_parse_from(arguments) {
        Err(usage) => Ok(usage.print().map(|()| usage.exit_code())?),
        Ok(Args { command }) => wait(py, async {
            let outcome = command.run(&mut std::io::stdout()).await;
            let has_succeeded = outcome
                .inspect_err(|error| eprintln!("Error: {error}"))
                .unwrap_or(false);
            Ok(i32::from(!has_succeeded))
        }),
    }
}
