//! Decides whether a sort runs on the GPU or on the CPU, and names the reason.
//!
//! Queries and tables ask the same questions, in this order:
//!
//! | When | Question | Module |
//! |---|---|---|
//! | The query is planned | Would DataFusion stream the rows, or keep only a few? | [`streaming`] |
//! | The first rows arrive | Are there enough to repay the GPU's start-up? | [`thresholds`] |
//! | The GPU is open | Would the PCIe transfers take longer than DataFusion's sort? | [`cost`] |
//!
//! Each is a pure function of the facts that its caller gathers. Only [`place`] and [`place_limit`] look at the GPU.

pub mod cost;
mod limits;
mod placement;
mod reason;
pub mod streaming;
mod thresholds;

pub use self::placement::{Placement, Progress};
pub use self::reason::CpuReason;
use self::thresholds::Readiness;
pub use self::thresholds::Thresholds;
use crate::device::{DeviceSelector, kernels_are_cached};
use crate::engine::{Gpu, GpuState};

/// The placement of a sort after its first `rows`. It is `None` only if more may come.
///
/// If a running GPU would take these rows, this starts it in the background.
pub fn place(
    thresholds: &Thresholds,
    device: &DeviceSelector,
    rows: usize,
    progress: Progress,
) -> Option<Placement> {
    let readiness = match Gpu::state(device) {
        GpuState::Cold => Readiness::Stopped { kernels_are_cached },
        // If it turns out to be unavailable, opening it says why.
        _ => Readiness::Running,
    };
    let placement = thresholds.placement(rows, progress, readiness);
    if rows >= thresholds.min_rows_when_running() && placement != Some(Placement::Gpu) {
        Gpu::warm_up(device);
    }
    placement
}

/// Why a sort with this `limit` stays with DataFusion's TopK, if it does. It starts nothing.
pub fn place_limit(
    limit: Option<usize>,
    min_rows: Option<usize>,
    device: &DeviceSelector,
) -> Option<CpuReason> {
    streaming::for_limit(limit, || {
        min_rows.is_some() || !matches!(Gpu::state(device), GpuState::Cold)
    })
}
