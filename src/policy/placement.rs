//! The choice between GPU and CPU, and what it knows of the input so far.

use super::CpuReason;

/// Where a sort runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    Gpu,
    Cpu(CpuReason),
}

/// What is known of a sort's input beyond the rows that have arrived.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    MoreMayCome,
    /// More may come, and the memory pool cannot hold them while we wait.
    PoolIsFull,
    Ended,
}
