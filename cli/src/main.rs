//! DataFusion's SQL shell, with sorts on the GPU.

mod args;
mod print;
mod progress;
mod script;
mod session;
mod sort;
mod stdin;

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use datafusion_cli::exec::{exec_from_files, exec_from_repl};
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreRegistry;
use datafusion_cli::print_options::PrintOptions;
use datafusion_gpu_sort::commands::Command;

use args::Args;
use print::{Printer, is_broken_pipe};
use script::Script;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a shell reports for a program that `SIGPIPE` ended.
const BROKEN_PIPE: u8 = 141;

#[tokio::main]
async fn main() -> ExitCode {
    datafusion_gpu_sort::commands::start_log();
    match run(Args::parse()).await {
        Ok(status) => status,
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => BROKEN_PIPE.into(),
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(mut args: Args) -> Result<ExitCode, Box<dyn Error>> {
    match args.subcommand.take() {
        Some(Command::Check(check)) => {
            return Ok(u8::from(!check.run(&mut std::io::stdout()).await?).into());
        }
        Some(Command::Sort(sort)) => return sort::run(*sort).await,
        None => {}
    }
    if let Some(path) = &args.data_path {
        std::env::set_current_dir(path)
            .map_err(|error| format!("cannot use {} as the data path: {error}", path.display()))?;
    }
    let stores = InstrumentedObjectStoreRegistry::new();
    let stores = Arc::new(stores.with_profile_mode(args.object_store_profiling));
    let ctx = session::open(&args, stores.clone()).await?;
    let mut print = PrintOptions {
        format: args.format,
        quiet: args.quiet,
        maxrows: args.max_rows(),
        color: args.color,
        instrumented_registry: stores,
    };
    if args.prompts() {
        if !args.quiet {
            let (ours, theirs) = (env!("CARGO_PKG_VERSION"), datafusion::DATAFUSION_VERSION);
            eprintln!("datafusion-gpu-cli {ours}, on DataFusion {theirs}");
        }
        exec_from_files(&ctx, args.startup_files(), &print).await?;
        exec_from_repl(&ctx, &mut print).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let files = match args.names_statements() {
        true => args.file,
        false => [args.startup_files(), vec!["/dev/stdin".into()]].concat(),
    };
    let mut script = Script::new(Printer::new(ctx, print));
    for file in files {
        script.run_file(&file).await?;
    }
    for sql in args.command {
        script.printer.run(sql).await?;
    }
    Ok(u8::from(script.has_failed).into())
}
