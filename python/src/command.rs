//! `python -m datafusion_gpu_sort`.

use std::io::{Write, stdout};

use clap::Parser;
use datafusion_gpu_sort::commands::Command;
use pyo3::prelude::*;

use crate::error::exception;
use crate::files;
use crate::progress::show_progress;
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
    let command = match Args::try_parse_from(arguments) {
        Ok(Args { command }) => command,
        Err(usage) => return Ok(usage.print().map(|()| usage.exit_code())?),
    };
    match command {
        Command::Check(check) => {
            show_progress(false);
            let has_passed = wait(py, async { check.run(&mut stdout()).await })?;
            Ok(i32::from(!has_passed))
        }
        Command::Sort(args) => {
            show_progress(!args.quiet);
            let summary = files::run(py, args.to_file_sort().map_err(exception)?)?;
            if !args.quiet {
                writeln!(stdout(), "{summary}")?;
            }
            Ok(0)
        }
    }
}
