//! How many rows pay for the GPU. `cargo bench --bench sql -- 'thresholds/|first/'` measures them.

use super::cost::cpu_seconds;
use super::{CpuReason, Placement, Progress};

/// The fewest rows that pay for the transfers to a running GPU.
const MIN_ROWS_RUNNING: usize = 50_000;
/// The fewest rows that also pay for starting the driver, if DataFusion has this many cores or more.
const MIN_ROWS_STOPPED: usize = 6_000_000;
const MEASURED_CORES: usize = 16;
/// The fewest rows that also pay for compiling the kernels.
const MIN_ROWS_UNCOMPILED: usize = 100_000_000;
/// Below this LIMIT, DataFusion's TopK finishes before the driver would have started.
const MIN_LIMIT_STOPPED: usize = 50_000;

#[derive(Clone, Copy)]
pub enum Readiness {
    Running,
    Stopped {
        /// A function, since the answer takes a look at the disk and few sorts need it.
        kernels_are_cached: fn() -> bool,
    },
}

/// What the row thresholds of one sort depend on.
pub struct Thresholds {
    /// The user's, in place of all of ours.
    pub min_rows: Option<usize>,
    /// How many such sorts DataFusion would run on a core each. Ours would share one GPU.
    pub parallel_sorts: usize,
    pub limit: Option<usize>,
    /// The cores that DataFusion would sort on.
    pub cores: usize,
}

impl Thresholds {
    pub fn min_rows_when_running(&self) -> usize {
        self.min_rows
            .unwrap_or(MIN_ROWS_RUNNING * self.parallel_sorts)
    }

    /// The rows that take DataFusion as long on these cores. The kernel compiler is slower on few
    /// cores too, so its threshold stays.
    fn min_rows_when_stopped(&self) -> usize {
        let row_seconds = |cores| cpu_seconds(cores, 1, 16);
        let slowdown = row_seconds(self.cores.min(MEASURED_CORES)) / row_seconds(MEASURED_CORES);
        (MIN_ROWS_STOPPED as f64 / slowdown) as usize
    }

    /// `None` if the sort should wait for more rows.
    pub fn placement(&self, rows: usize, progress: Progress, gpu: Readiness) -> Option<Placement> {
        let min_rows = self.min_rows_when_running();
        if rows < min_rows {
            return match progress {
                Progress::MoreMayCome => None,
                Progress::PoolIsFull => Some(Placement::Cpu(CpuReason::PoolIsFull)),
                Progress::Ended => Some(Placement::Cpu(CpuReason::FewRows { min_rows })),
            };
        }
        let Readiness::Stopped { kernels_are_cached } = gpu else {
            return Some(Placement::Gpu);
        };
        let has_quick_limit =
            self.min_rows.is_none() && self.limit.is_some_and(|limit| limit < MIN_LIMIT_STOPPED);
        let pays_for_driver =
            !has_quick_limit && rows >= self.min_rows.unwrap_or(self.min_rows_when_stopped());
        let pays_for_compile = rows >= self.min_rows.unwrap_or(MIN_ROWS_UNCOMPILED);
        if progress == Progress::PoolIsFull
            || (pays_for_driver && (pays_for_compile || kernels_are_cached()))
        {
            return Some(Placement::Gpu);
        }
        // TopK needs little memory, so a LIMIT does not hold its rows until the kernels compile.
        let stops_waiting = has_quick_limit || (pays_for_driver && self.limit.is_some());
        (progress == Progress::Ended || stops_waiting)
            .then_some(Placement::Cpu(CpuReason::GpuIsStarting))
    }
}

#[cfg(test)]
mod tests {
    use super::Progress::{Ended, MoreMayCome, PoolIsFull};
    use super::*;

    #[test]
    fn the_less_ready_the_gpu_the_more_rows_it_needs() {
        let running = Readiness::Running;
        let cached = Readiness::Stopped {
            kernels_are_cached: || true,
        };
        let uncompiled = Readiness::Stopped {
            kernels_are_cached: || false,
        };
        let gpu = Some(Placement::Gpu);
        let cpu = |reason| Some(Placement::Cpu(reason));
        let few = CpuReason::FewRows { min_rows: 50_000 };
        let starting = cpu(CpuReason::GpuIsStarting);
        for (rows, limit, progress, readiness, expected) in [
            (49_999, None, MoreMayCome, running, &None),
            (49_999, None, Ended, running, &cpu(few)),
            (
                49_999,
                None,
                PoolIsFull,
                running,
                &cpu(CpuReason::PoolIsFull),
            ),
            (50_000, None, MoreMayCome, running, &gpu),
            (50_000, None, MoreMayCome, cached, &None),
            (50_000, None, Ended, cached, &starting),
            (50_000, None, PoolIsFull, uncompiled, &gpu),
            (6_000_000, None, MoreMayCome, cached, &gpu),
            (6_000_000, None, MoreMayCome, uncompiled, &None),
            (100_000_000, None, MoreMayCome, uncompiled, &gpu),
            (50_000, Some(49_999), MoreMayCome, cached, &starting),
            (6_000_000, Some(50_000), MoreMayCome, cached, &gpu),
            (6_000_000, Some(50_000), MoreMayCome, uncompiled, &starting),
        ] {
            let thresholds = Thresholds {
                min_rows: None,
                parallel_sorts: 1,
                limit,
                cores: 16,
            };
            let placement = thresholds.placement(rows, progress, readiness);
            assert_eq!(&placement, expected, "{rows} {limit:?} {progress:?}");
        }
    }

    #[test]
    fn on_few_cores_fewer_rows_pay_for_the_driver() {
        let rows = [1, 2, 16, 64].map(|cores| {
            let thresholds = Thresholds {
                min_rows: None,
                parallel_sorts: 1,
                limit: None,
                cores,
            };
            thresholds.min_rows_when_stopped() / 100_000
        });
        assert_eq!(rows, [15, 25, 60, 60]);
    }
}
