//! The arguments of a sort of files.

use std::sync::Arc;

use datafusion::common::{Result, config_datafusion_err, config_err};
use datafusion::object_store::ObjectStore;

use super::key::Key;
use super::{cluster, codecs};
use crate::device::DeviceSelector;
use crate::parquet::budget::MIB;
use crate::progress::SharedProgress;
use crate::{GpuSortOptions, Mode};

/// A sort of Parquet files into a file or a folder. [`Self::run`] starts it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FileSort {
    pub(crate) source: Vec<String>,
    pub(crate) target: String,
    pub(crate) by: Vec<Key>,
    pub(crate) cluster: bool,
    pub(crate) partition_by: Option<Vec<String>>,
    pub(crate) replace: bool,
    pub(crate) file_size: Option<usize>,
    pub(crate) row_group_rows: Option<usize>,
    pub(crate) compression: Option<String>,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) drop_metadata: Vec<String>,
    pub(crate) options: GpuSortOptions,
    pub(crate) stores: Vec<(String, Arc<dyn ObjectStore>)>,
    pub(crate) release_memory: Option<fn()>,
    pub(crate) progress: SharedProgress,
}

impl FileSort {
    /// Each name in `source` is a file, a folder, a pattern or a URL. `target` is one file if it
    /// ends in `.parquet`, and otherwise a folder.
    pub fn new(
        source: impl IntoIterator<Item = impl Into<String>>,
        target: impl Into<String>,
        by: impl IntoIterator<Item = Key>,
    ) -> Self {
        Self {
            source: source.into_iter().map(Into::into).collect(),
            target: target.into(),
            by: by.into_iter().collect(),
            ..Self::default()
        }
    }

    /// Orders by a Hilbert curve over the two to four keys, so that a filter on any of them prunes.
    pub fn cluster(self, cluster: bool) -> Self {
        Self { cluster, ..self }
    }

    /// Writes Hive folders for these columns, in place of the source's. No columns gives no folders.
    pub fn partition_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.partition_by = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Lets the target exist, and replaces its data in one step. It may be the source.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// About the bytes of each file in a folder. The default is 512 MiB.
    pub fn file_size(mut self, bytes: usize) -> Self {
        self.file_size = Some(bytes);
        self
    }

    /// The most rows in a row group. The default is 1,048,576, or fewer for clustering.
    pub fn row_group_rows(mut self, rows: usize) -> Self {
        self.row_group_rows = Some(rows);
        self
    }

    /// A codec such as `snappy` or `zstd(9)`. By default each column keeps its own.
    pub fn compression(mut self, codec: impl Into<String>) -> Self {
        self.compression = Some(codec.into());
        self
    }

    /// The bytes of host memory to use. The default is half of what the machine or its cgroup allows.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Leaves these keys out of the footers' metadata, so the files need not agree on them.
    pub fn drop_metadata(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.drop_metadata = keys.into_iter().map(Into::into).collect();
        self
    }

    /// Whether the GPU sorts.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.options.mode = mode;
        self
    }

    /// The GPUs to use.
    pub fn device(mut self, device: DeviceSelector) -> Self {
        self.options.device = device;
        self
    }

    /// Serves the names that have the scheme and the host of `url`, such as `s3://bucket`.
    pub fn object_store(mut self, url: impl Into<String>, store: Arc<dyn ObjectStore>) -> Self {
        self.stores.push((url.into(), store));
        self
    }

    /// Has `release` called while the process has grown by more than the memory limit. It should make
    /// the program's allocator give freed memory back to the system.
    pub fn release_memory_with(mut self, release: fn()) -> Self {
        self.release_memory = Some(release);
        self
    }

    /// Follows the sort once it runs.
    pub fn progress(&self) -> SharedProgress {
        self.progress.clone()
    }

    pub(super) fn check_arguments(&self) -> Result<()> {
        self.compression.as_deref().map(codecs::parse).transpose()?;
        match self.by.len() {
            0 => config_err!("by must name at least one column"),
            keys if self.cluster && !(2..=cluster::MAX_COLUMNS).contains(&keys) => {
                config_err!("cluster takes two to four columns, and by has {keys}")
            }
            _ if self
                .partition_by
                .iter()
                .flatten()
                .any(|name| name.starts_with('.')) =>
            {
                config_err!(
                    "partition_by cannot take a name that starts with '.': readers skip such folders"
                )
            }
            _ if self.row_group_rows == Some(0) => config_err!("row_group_rows must be at least 1"),
            _ if self.file_size.is_some_and(|bytes| bytes < 1024) => {
                config_err!("file_size is in bytes, and must be at least 1k")
            }
            _ if self.memory_limit.is_some_and(|bytes| bytes < MIB) => {
                config_err!("memory_limit is in bytes, and must be at least 1m")
            }
            _ => Ok(()),
        }
    }
}

/// Parses a size such as `512m`, `1.5GB` or `4 GiB`. Every unit is a power of 1,024.
pub fn parse_size(text: &str) -> Result<usize> {
    let lower = text.trim().to_lowercase();
    let bare = lower
        .strip_suffix("ib")
        .or(lower.strip_suffix('b'))
        .unwrap_or(&lower);
    let mut units = [('k', 10), ('m', 20), ('g', 30), ('t', 40)].into_iter();
    let in_unit = units.find_map(|(unit, shift)| Some((bare.strip_suffix(unit)?, shift)));
    let (number, shift) = in_unit.unwrap_or((bare, 0));
    let bytes = number
        .trim()
        .parse()
        .map(|number: f64| number * 2f64.powi(shift));
    let bytes = bytes
        .ok()
        .filter(|bytes| (0.0..usize::MAX as f64).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or_else(|| {
        config_datafusion_err!("a size is a number of bytes, or of k, m, g or t, not '{text}'")
    })
}
