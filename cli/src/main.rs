//! DataFusion's SQL shell, with sorts on the GPU.

mod args;
mod progress;
mod session;

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use datafusion_cli::exec::{exec_from_commands, exec_from_files, exec_from_repl};
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreRegistry;
use datafusion_cli::print_options::PrintOptions;

use args::Args;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    env_logger::init();
    match run(Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(args: Args) -> Result<(), Box<dyn Error>> {
    if !args.quiet {
        let (ours, theirs) = (env!("CARGO_PKG_VERSION"), datafusion::DATAFUSION_VERSION);
        println!("datafusion-gpu-cli {ours}, on DataFusion {theirs}");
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
        maxrows: args.maxrows,
        color: args.color,
        instrumented_registry: stores,
    };
    if args.prompts() {
        exec_from_files(&ctx, args.startup_files(), &print).await?;
        exec_from_repl(&ctx, &mut print).await?;
    } else {
        exec_from_files(&ctx, args.file, &print).await?;
        exec_from_commands(&ctx, args.command, &print).await?;
    }
    Ok(())
}
