//! Which side sorts a number of rows faster. Queries and tables both ask here.

use super::GpuSortOptions;
use crate::engine::{Gpu, GpuState};

/// Up to this LIMIT DataFusion's TopK, which also prunes the scan, beats the link.
const SMALL_LIMIT: usize = 10_000;

#[derive(Clone)]
pub enum Side {
    Gpu,
    /// With the reason.
    Cpu(String),
}

impl Side {
    /// The side, if the first `rows` of one of `sorts` sorts decide it. When memory is `full` they must.
    ///
    /// Rows that would go to a running device start it in the background.
    pub fn of_first(
        options: &GpuSortOptions,
        sorts: usize,
        rows: usize,
        full: bool,
    ) -> Option<Self> {
        if rows < options.min_rows_warm(sorts) {
            return full.then(|| Self::Cpu("the memory pool is full".into()));
        }
        match Gpu::state(&options.device) {
            GpuState::Cold if rows < options.min_rows_cold() && !full => {
                Gpu::warm_up(&options.device);
                None
            }
            // If the device turns out to be unavailable, opening it says why.
            _ => Some(Self::Gpu),
        }
    }

    /// The side for a whole input of `rows`.
    pub fn of_all(options: &GpuSortOptions, sorts: usize, rows: usize) -> Self {
        let min_rows = options.min_rows_warm(sorts);
        Self::of_first(options, sorts, rows, false).unwrap_or_else(|| {
            Self::Cpu(match rows < min_rows {
                true => format!("fewer than {min_rows} rows"),
                false => "the device is still starting".into(),
            })
        })
    }
}

/// Why a sort with this limit stays on the CPU, if it does.
pub fn small_limit(limit: Option<usize>) -> Option<String> {
    let small = limit.filter(|&limit| limit <= SMALL_LIMIT)?;
    Some(format!("TopK is faster for a LIMIT of {small}"))
}
