//! `sort`: the command line of [`FileSort`].

use std::path::Path;

use clap::Args;
use datafusion::common::{Result, config_err};
use datafusion::config::ExtensionOptions;

use crate::GpuSortOptions;
use crate::files::{FileSort, Key, parse_size};

/// The arguments of `sort`.
#[derive(Args)]
pub struct Sort {
    /// Parquet files, folders, patterns or URLs
    #[arg(required = true, num_args = 1..)]
    source: Vec<String>,

    /// One file if it ends in .parquet, and otherwise a folder
    target: String,

    /// The sort keys, such as a,b:desc
    #[arg(long, value_name = "KEYS", value_delimiter = ',', required = true)]
    by: Vec<Key>,

    /// Order by a Hilbert curve over two to four keys, so that a filter on any of them prunes
    #[arg(long)]
    cluster: bool,

    /// Write Hive folders for these columns, or none for '' [default: the source's]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    partition_by: Option<Vec<String>>,

    /// Replace the target's data in one step. The target may be the source
    #[arg(long)]
    replace: bool,

    /// About the size of each file in a folder [default: 512m]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    file_size: Option<usize>,

    /// The most rows in a row group [default: 1048576]
    #[arg(long, value_name = "ROWS")]
    row_group_rows: Option<usize>,

    /// snappy, zstd, gzip, brotli, lz4_raw or none, or a level as in 'zstd(9)' [default: the source's]
    #[arg(long, value_name = "CODEC")]
    compression: Option<String>,

    /// Host memory to use, such as 4g [default: half of what the machine or its cgroup allows]
    #[arg(short, long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,

    /// Leave these keys out of the footers' metadata
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    drop_metadata: Vec<String>,

    /// Use the GPU where it wins (auto), always (require) or never (off)
    #[arg(long, default_value = "auto")]
    mode: String,

    /// A GPU such as hip:0 or cuda:1, or several with commas between
    #[arg(long, default_value = "auto")]
    device: String,

    /// Print no progress and no summary
    #[arg(short, long)]
    pub quiet: bool,
}

impl Sort {
    /// The sort that the arguments ask for.
    pub fn to_file_sort(&self) -> Result<FileSort> {
        self.check_target_is_given()?;
        let mut options = GpuSortOptions::default();
        options.set("mode", &self.mode)?;
        options.set("device", &self.device)?;
        let named = |columns: &Vec<String>| {
            columns
                .iter()
                .filter(|it| !it.is_empty())
                .cloned()
                .collect()
        };
        Ok(FileSort {
            cluster: self.cluster,
            partition_by: self.partition_by.as_ref().map(named),
            replace: self.replace,
            file_size: self.file_size,
            row_group_rows: self.row_group_rows,
            compression: self.compression.clone(),
            memory_limit: self.memory_limit,
            drop_metadata: self.drop_metadata.clone(),
            options,
            ..FileSort::new(&self.source, &self.target, self.by.clone())
        })
    }

    /// In `sort data/*.parquet --replace`, the shell makes the last of the files the target.
    fn check_target_is_given(&self) -> Result<()> {
        let is_expanded =
            self.source.len() > 1 && self.source.iter().all(|name| Path::new(name).is_file());
        let is_unread = Path::new(&self.target).is_file() && !self.source.contains(&self.target);
        if self.replace && is_expanded && is_unread {
            return config_err!(
                "'{}' would be replaced without being read, and may have come from a pattern that \
                 the shell expanded. Put the pattern in quotes, or remove that file first",
                self.target
            );
        }
        Ok(())
    }
}
