//! Decides whether a sort runs on the GPU or on the CPU, and names the reason.
//!
//! Queries and tables ask the same questions, in this order:
//!
//! | When | Question | Module |
//! |---|---|---|
//! | The query is planned | Would DataFusion stream the rows, or keep only a few? | [`streaming`] |
//! | The first rows arrive | Is the work ahead enough to repay the GPU's start-up? | [`thresholds`] |
//! | The GPU is open | Would the PCIe transfers take longer than DataFusion's sort? | [`cost`] |
//!
//! Each is a pure function of the facts that its caller gathers. Only [`Placer`] and [`place_limit`] look at the GPU.

pub mod cost;
mod limits;
mod placement;
mod placer;
mod process;
mod reason;
pub mod streaming;
mod thresholds;

pub use self::placement::{Placement, Progress};
pub use self::placer::Placer;
pub use self::reason::CpuReason;
pub use self::thresholds::{InputSize, Thresholds, Work};
use crate::device::DeviceSelector;
use crate::engine::{Gpu, GpuState};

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

/// Why `work` stays with DataFusion if the input is known to have these `rows`. Only quick work is
/// placed so early, since the operator's own cost would show there.
pub fn place_known_rows(
    work: Work,
    min_rows: Option<usize>,
    rows: impl FnOnce() -> Option<usize>,
) -> Option<CpuReason> {
    let min_rows = min_rows.unwrap_or(work.min_rows());
    (!work.holds_all_rows() && rows()? < min_rows).then_some(CpuReason::FewRows { min_rows })
}
