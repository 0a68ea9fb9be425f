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
    /// The source is Parquet files, folders, patterns or URLs. The target is one file if it ends in
    /// .parquet, and otherwise a folder
    #[arg(required = true, num_args = 2.., value_names = ["SOURCE", "TARGET"])]
    paths: Vec<String>,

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

    /// The most rows in a row group [default: 1048576, or fewer with --cluster]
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
        let (target, source) = self.paths.split_last().expect("clap requires two");
        if self.replace {
            check_target_is_given(source, target)?;
        }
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
            ..FileSort::new(source, target, self.by.clone())
        })
    }
}

/// In `sort data/* --replace`, the shell makes the last file or partition the target.
fn check_target_is_given(source: &[String], name: &str) -> Result<()> {
    let (target, last) = (Path::new(name), Path::new(&source[source.len() - 1]));
    let partition = |path: &Path| Some(path.file_name()?.to_str()?.split_once('=')?.0.to_string());
    let are_files = target.is_file() && source.iter().all(|name| Path::new(name).is_file());
    let are_siblings = target.is_dir() && last.is_dir() && target.parent() == last.parent();
    let is_expanded = match source.len() {
        1 => are_siblings && partition(target).is_some() && partition(target) == partition(last),
        _ => are_siblings || are_files,
    };
    if is_expanded && !source.iter().any(|name| Path::new(name) == target) {
        return config_err!(
            "'{name}' would be replaced without being read, and may have come from a pattern that \
             the shell expanded. Put the pattern in quotes, or remove the target first"
        );
    }
    Ok(())
}
