//! Sorts Arrow batches that are in memory, with no SQL. Rows that tie keep their order.
//!
//! The order is that of data frame libraries. At any depth of a key, a dictionary whose field is
//! ordered goes by its categories, the zeros tie, and all NaNs tie after every number.
//!
//! The sort goes to the GPU or stays on the CPU as a query's would. It needs a Tokio runtime, and
//! dropping its future cancels it.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::{Int32Array, RecordBatch};
//! use datafusion_gpu_sort::engine::SortKey;
//! use datafusion_gpu_sort::table::{Table, TableSort};
//!
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! let batch = RecordBatch::try_from_iter([("k", Arc::new(Int32Array::from(vec![3, 1, 2])) as _)])?;
//! let table = Table::try_new(batch.schema(), vec![batch])?;
//! let sort = TableSort::by(vec![SortKey { column: 0, options: Default::default() }]);
//! let sorted = sort.rows(&table).await?;
//! assert_eq!(sorted.table.batches()[0].column(0).as_ref(), &Int32Array::from(vec![1, 2, 3]));
//! # Ok(()) }
//! ```

mod cpu;
mod data;
mod gpu;
mod keys;

use datafusion::common::utils::get_available_parallelism;
use datafusion::common::{DataFusionError, Result, plan_err};

use self::data::ResultKind;
pub use self::data::Table;
use self::keys::KeyedTable;
// For the Python package. It is no part of the API.
#[doc(hidden)]
pub use crate::columns::unshared;
use crate::engine::{Gpu, SortKey, SortSpec, used_bytes};
use crate::policy::{
    CpuReason, InputSize, Placement, Placer, Progress, Thresholds, Work, cost, place_limit,
};
use crate::progress::TableProgress;
use crate::{Error, GpuSortOptions, Mode};

/// How to sort a [`Table`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableSort {
    /// The keys, most significant first.
    pub keys: Vec<SortKey>,
    /// Only this many rows come out.
    pub limit: Option<usize>,
    /// The mode and the GPUs.
    pub options: GpuSortOptions,
    /// How far the sort has come. Another thread can watch a clone.
    pub progress: TableProgress,
}

/// The result of a [`TableSort`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Sorted {
    /// The rows or their indices, in batches of a few megabytes.
    pub table: Table,
    /// Why the CPU did the sort, or `None` if the GPU did.
    pub cpu_reason: Option<CpuReason>,
    /// [`Self::cpu_reason`] as text.
    pub fallback_reason: Option<String>,
}

impl TableSort {
    /// A sort of all rows, with the default settings.
    pub fn by(keys: Vec<SortKey>) -> Self {
        Self {
            keys,
            limit: None,
            options: GpuSortOptions::default(),
            progress: TableProgress::default(),
        }
    }

    /// The rows of `table`, in order.
    pub async fn rows(&self, table: &Table) -> Result<Sorted> {
        self.sort(table, ResultKind::Rows).await
    }

    /// Where each of those rows is in `table`, as the `UInt64` column `index`.
    pub async fn indices(&self, table: &Table) -> Result<Sorted> {
        self.sort(table, ResultKind::Indices).await
    }

    async fn sort(&self, table: &Table, kind: ResultKind) -> Result<Sorted> {
        self.check(table)?;
        let keyed = KeyedTable::new(table, &self.keys).await?;
        let reason = match self.placement(table, kind).await {
            Placement::Cpu(reason) => reason,
            Placement::Gpu => match self.on_gpu(&keyed, kind).await {
                Ok(table) => {
                    return Ok(Sorted {
                        table,
                        cpu_reason: None,
                        fallback_reason: None,
                    });
                }
                Err(error) if self.options.mode == Mode::Require => {
                    return Err(DataFusionError::from(error).context("the mode is 'require'"));
                }
                Err(error) => {
                    log::warn!("sorting on the CPU: {error}");
                    CpuReason::from(&error)
                }
            },
        };
        Ok(Sorted {
            table: cpu::sort(&keyed, self.limit, kind, &self.progress).await?,
            fallback_reason: Some(reason.to_string()),
            cpu_reason: Some(reason),
        })
    }

    fn check(&self, table: &Table) -> Result<()> {
        let columns = table.schema().fields().len();
        match self.keys.iter().map(|key| key.column).max() {
            None => plan_err!("a sort needs a key"),
            Some(column) if column >= columns => plan_err!("there is no column {column}"),
            Some(_) => Ok(()),
        }
    }

    async fn placement(&self, table: &Table, kind: ResultKind) -> Placement {
        match (
            self.options.mode,
            place_limit(self.limit, self.options.min_rows, &self.options.device),
        ) {
            (Mode::Off, _) => return Placement::Cpu(CpuReason::Off),
            (Mode::Require, _) => return Placement::Gpu,
            (Mode::Auto, Some(reason)) => return Placement::Cpu(reason),
            (Mode::Auto, None) => {}
        }
        let thresholds = Thresholds {
            min_rows: self.options.min_rows,
            work: Work::Sort,
            parallel_sorts: 1,
            limit: self.limit,
            cores: get_available_parallelism(),
        };
        let (device, cores) = (&self.options.device, thresholds.cores);
        let sample = table.sample().map(|rows| InputSize {
            rows: rows.num_rows(),
            bytes: used_bytes(&rows),
        });
        let size = sample.unwrap_or_default().scaled_to(table.num_rows());
        let placer = Placer::new(thresholds, device.clone(), || None);
        if let Some(cpu @ Placement::Cpu(_)) = placer.place(size, Progress::Ended) {
            placer.conclude(&cpu, size);
            return cpu;
        }
        let is_key = |column| self.keys.iter().any(|key| key.column == column);
        if let (ResultKind::Rows, None) = (kind, self.limit)
            && let Ok(gpu) = Gpu::open(device).await
        {
            let machine = cost::Machine {
                cores,
                transfer_speed: gpu.link_speed(),
                has_memory_limit: false,
            };
            let reason = cost::for_transfers(table.sample().iter(), is_key, machine);
            return reason.map_or(Placement::Gpu, Placement::Cpu);
        }
        Placement::Gpu
    }

    async fn on_gpu(&self, table: &KeyedTable, kind: ResultKind) -> crate::Result<Table> {
        let schema = table.with_keys.schema();
        for key in &table.keys {
            let name = schema.field(key.column).name();
            SortSpec::new(schema.clone(), vec![*key])
                .check()
                .map_err(|error| Error::Unsupported(format!("column '{name}': {error}")))?;
        }
        gpu::sort(table, self.limit, kind, &self.options, &self.progress).await
    }
}
