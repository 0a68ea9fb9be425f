//! Which side sorts a number of rows faster. Queries and tables both ask here.

use super::GpuSortOptions;
use crate::device::kernels_are_cached;
use crate::engine::{Gpu, GpuState};

/// The fewest rows that repay a trip to a device that is running.
const MIN_ROWS_WARM: usize = 50_000;
/// The fewest rows that also repay starting the driver.
const MIN_ROWS_COLD: usize = 6_000_000;
/// The fewest rows that also repay compiling the kernels.
const MIN_ROWS_UNCOMPILED: usize = 100_000_000;
/// Up to this LIMIT DataFusion's TopK stays. It can lose on random rows in memory, but it prunes
/// scans and uploads nothing.
const SMALL_LIMIT: usize = 10_000;
/// Below this LIMIT, TopK is done before a driver would have started.
const MIN_LIMIT_COLD: usize = 50_000;

const STARTING: &str = "the device is still starting";

#[derive(Clone)]
pub enum Side {
    Gpu,
    /// With the reason.
    Cpu(String),
}

/// What the side depends on, apart from the rows.
pub struct Choice {
    pub options: GpuSortOptions,
    /// How many such sorts DataFusion would run side by side, which share the card.
    pub sorts: usize,
    pub limit: Option<usize>,
}

impl Choice {
    /// The side, if the first `rows` decide it. When memory is `full` they must.
    ///
    /// Rows that would go to a running device start it in the background.
    pub fn after(&self, rows: usize, full: bool) -> Option<Side> {
        if rows < self.min_rows_warm() {
            return full.then(|| Side::Cpu("the memory pool is full".into()));
        }
        // If the device turns out to be unavailable, opening it says why.
        if full || !matches!(Gpu::state(&self.options.device), GpuState::Cold) {
            return Some(Side::Gpu);
        }
        let is_quick = self.options.min_rows.is_none()
            && self.limit.is_some_and(|limit| limit < MIN_LIMIT_COLD);
        let repays_driver = !is_quick && rows >= self.min_rows(MIN_ROWS_COLD);
        if repays_driver && (rows >= self.min_rows(MIN_ROWS_UNCOMPILED) || kernels_are_cached()) {
            return Some(Side::Gpu);
        }
        Gpu::warm_up(&self.options.device);
        // TopK needs little memory, so a limit holds no more rows than this while kernels compile.
        (is_quick || repays_driver && self.limit.is_some()).then(|| Side::Cpu(STARTING.into()))
    }

    /// The side for a whole input of `rows`.
    pub fn of_all(&self, rows: usize) -> Side {
        let min_rows = self.min_rows_warm();
        self.after(rows, false).unwrap_or_else(|| {
            Side::Cpu(match rows < min_rows {
                true => format!("fewer than {min_rows} rows"),
                false => STARTING.into(),
            })
        })
    }

    fn min_rows_warm(&self) -> usize {
        self.min_rows(MIN_ROWS_WARM * self.sorts)
    }

    fn min_rows(&self, default: usize) -> usize {
        self.options.min_rows.unwrap_or(default)
    }
}

/// Why a sort with this limit stays on the CPU, if it does.
pub fn small_limit(limit: Option<usize>) -> Option<String> {
    let small = limit.filter(|&limit| limit <= SMALL_LIMIT)?;
    Some(format!("a LIMIT of {small} is at most {SMALL_LIMIT}"))
}
