//! The command line: `datafusion-cli`'s, or one of our commands.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreMode;
use datafusion_cli::object_storage::is_stdin_location;
use datafusion_cli::pool_type::PoolType;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use datafusion_gpu_sort::commands::Command;
use datafusion_gpu_sort::files::parse_size;

#[derive(Parser)]
#[command(
    version,
    about,
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true
)]
pub struct Args {
    #[command(subcommand)]
    pub subcommand: Option<Command>,

    /// Directory that relative paths start from
    #[arg(short = 'p', long)]
    pub data_path: Option<PathBuf>,

    /// Rows in a batch
    #[arg(short, long)]
    pub batch_size: Option<NonZeroUsize>,

    /// Run these statements, then exit
    #[arg(short, long, num_args = 0.., value_parser = NonEmptyStringValueParser::new())]
    pub command: Vec<String>,

    /// Size of the memory pool, such as 10g [default: no limit]
    #[arg(short, long, value_parser = parse_size)]
    pub memory_limit: Option<usize>,

    /// Run the statements in these files, then exit
    #[arg(short, long, num_args = 0.., value_parser = script)]
    pub file: Vec<String>,

    /// Run these files before the prompt, in place of ~/.datafusionrc
    #[arg(short, long, num_args = 0.., value_parser = script, conflicts_with = "file")]
    pub rc: Option<Vec<String>>,

    /// How to print results
    #[arg(long, value_enum, default_value_t = PrintFormat::Automatic)]
    pub format: PrintFormat,

    /// Print only results
    #[arg(short, long)]
    pub quiet: bool,

    /// How operators share the memory pool: greedy or fair
    #[arg(long, default_value_t = PoolType::Greedy)]
    pub mem_pool_type: PoolType,

    /// How many of the largest consumers an out-of-memory error names
    #[arg(long, default_value_t = 3)]
    pub top_memory_consumers: usize,

    /// The most rows that a table shows, or inf [default: 40 on a terminal, else inf]
    #[arg(long)]
    maxrows: Option<MaxRows>,

    /// Highlight SQL at the prompt
    #[arg(long)]
    pub color: bool,

    /// Disk space for spill files, such as 10g [default: 100g]
    #[arg(short, long, value_parser = parse_size)]
    pub disk_limit: Option<usize>,

    /// Report object store requests: disabled, summary or trace
    #[arg(long, default_value_t = InstrumentedObjectStoreMode::Disabled)]
    pub object_store_profiling: InstrumentedObjectStoreMode,
}

impl Args {
    pub fn names_statements(&self) -> bool {
        !self.command.is_empty() || !self.file.is_empty()
    }

    pub fn prompts(&self) -> bool {
        !self.names_statements() && io::stdin().is_terminal()
    }

    /// Only a table shows that rows were left out, so the other formats have them all.
    pub fn max_rows(&self) -> MaxRows {
        match (self.format, self.maxrows) {
            (PrintFormat::Table | PrintFormat::Automatic, Some(rows)) => rows,
            (PrintFormat::Table | PrintFormat::Automatic, None) if io::stdout().is_terminal() => {
                MaxRows::Limited(40)
            }
            _ => MaxRows::Unlimited,
        }
    }

    /// Whether standard input holds the statements, and so cannot hold a table.
    pub fn statements_on_stdin(&self) -> bool {
        !self.names_statements() || self.file.iter().any(|file| is_stdin_location(file))
    }

    pub fn startup_files(&self) -> Vec<String> {
        self.rc.clone().unwrap_or_else(|| {
            let default = std::env::home_dir().map(|home| home.join(".datafusionrc"));
            let default = default.and_then(|path| script(path.to_str()?).ok());
            default.into_iter().collect()
        })
    }
}

/// The absolute path, so that it still holds after `--data-path`.
fn script(path: &str) -> Result<String, String> {
    if !Path::new(path).is_file() && !is_stdin_location(path) {
        return Err("there is no such file".into());
    }
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    Ok(path.to_string_lossy().into_owned())
}
