//! Places one sort as its rows arrive, and starts the GPU when that pays.
//!
//! ```text
//!                 .-- running -- enough rows ------------------------------> GPU
//! the GPU is -----+-- stopped -+ the work ahead pays -- start it, and wait -> GPU
//!                 |            '- it does not ------------------------------> CPU
//!                 '-- unavailable ------------------------------------------> CPU
//! ```

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use parking_lot::Mutex;

use super::placement::{Placement, Progress};
use super::process::age_seconds;
use super::reason::CpuReason;
use super::thresholds::{InputSize, StartUp, Thresholds};
use crate::device::{DeviceSelector, Vendor, is_first_advice, kernels_are_cached, likely_vendor};
use crate::engine::{Gpu, GpuState};

/// A sort reads up to this much while its GPU starts.
const MAX_READ_AHEAD_BYTES: usize = 1 << 30;

/// What DataFusion has spent on sorts that lacked only the compiled kernels.
static MISSED_SECONDS: Mutex<f64> = Mutex::new(0.0);

pub struct Placer {
    thresholds: Thresholds,
    device: DeviceSelector,
    /// The rows of the whole input, if they are known before it is read.
    expected_rows: Option<usize>,
    /// These two are found only if needed, since each reads a file.
    start_up: OnceLock<StartUp>,
    starts_anyway: OnceLock<bool>,
    /// Once it has started the GPU, the sort uses it.
    has_started: AtomicBool,
}

impl Placer {
    /// `expected_rows` is asked only if the GPU is stopped.
    pub fn new(
        thresholds: Thresholds,
        device: DeviceSelector,
        expected_rows: impl FnOnce() -> Option<usize>,
    ) -> Self {
        let is_stopped = matches!(Gpu::state(&device), GpuState::Cold);
        Self {
            thresholds,
            device,
            expected_rows: is_stopped.then(expected_rows).flatten(),
            start_up: OnceLock::new(),
            starts_anyway: OnceLock::new(),
            has_started: AtomicBool::new(false),
        }
    }

    /// The placement once this much has been `seen`, which may be nothing yet. It is `None` only if more
    /// may come.
    pub fn place(&self, seen: InputSize, progress: Progress) -> Option<Placement> {
        let (state, min_rows) = (
            Gpu::state(&self.device),
            self.thresholds.min_rows_when_running(),
        );
        let ahead = seen.scaled_to(self.expected_rows.unwrap_or(0));
        if matches!(state, GpuState::Cold)
            && ahead.rows >= min_rows
            && self.thresholds.pays_for(self.start_up(), ahead)
        {
            self.has_started.store(true, Relaxed);
            Gpu::warm_up(&self.device);
        }
        match (progress, state) {
            (Progress::MoreMayCome, _) if seen.rows < min_rows => None,
            (Progress::PoolIsFull, _) if seen.rows < min_rows => {
                Some(Placement::Cpu(CpuReason::PoolIsFull))
            }
            _ if seen.rows < min_rows => Some(Placement::Cpu(CpuReason::FewRows { min_rows })),
            (_, GpuState::Unavailable(error)) => Some(Placement::Cpu(CpuReason::from(&error))),
            // DataFusion would have to spill, and might run out of memory.
            (Progress::PoolIsFull, _) | (_, GpuState::Ready(_)) => Some(Placement::Gpu),
            _ if self.has_started.load(Relaxed) => {
                let reads_ahead =
                    self.thresholds.min_rows.is_none() && seen.bytes < MAX_READ_AHEAD_BYTES;
                (progress == Progress::Ended || !reads_ahead).then_some(Placement::Gpu)
            }
            _ => self
                .without_waiting(seen.bytes, ahead, progress)
                .map(Placement::Cpu),
        }
    }

    /// For an input that does not pay for a stopped GPU, so far.
    fn without_waiting(
        &self,
        seen_bytes: usize,
        ahead: InputSize,
        progress: Progress,
    ) -> Option<CpuReason> {
        let start_up = self.start_up();
        let starts_anyway = *self.starts_anyway.get_or_init(|| {
            let is_affordable = start_up.is_affordable(age_seconds());
            if is_affordable {
                Gpu::warm_up_if_cached(&self.device);
            }
            is_affordable
        });
        // DataFusion holds less than the input for other work, so that does not wait to see.
        let may_yet_pay = self.expected_rows.is_none()
            && self.thresholds.work.holds_all_rows()
            && self
                .thresholds
                .pays_for(start_up, ahead.scaled_to(usize::MAX));
        let may_yet_be_ready =
            starts_anyway && self.thresholds.limit.is_none() && seen_bytes < MAX_READ_AHEAD_BYTES;
        if progress == Progress::MoreMayCome && (may_yet_pay || may_yet_be_ready) {
            return None;
        }
        Some(match start_up {
            StartUp::Driver if starts_anyway => CpuReason::GpuIsStarting,
            StartUp::Driver | StartUp::NoGpu => CpuReason::TooSmallToStart,
            StartUp::Compile { .. } => CpuReason::KernelsNotCompiled,
        })
    }

    /// Takes note of the placement that stands.
    pub fn conclude(&self, placement: &Placement, seen: InputSize) {
        static ADVICE: Once = Once::new();
        let Placement::Cpu(reason @ CpuReason::KernelsNotCompiled) = placement else {
            return;
        };
        let ahead = seen.scaled_to(self.expected_rows.unwrap_or(0));
        *MISSED_SECONDS.lock() += self.thresholds.saved_seconds(ahead);
        // A short job that `check` would not speed up is told only once, since it may run every minute.
        let would_gain = self.thresholds.pays_for(StartUp::Driver, ahead)
            || StartUp::Driver.is_affordable(age_seconds());
        if let Some(remedy) = reason.remedy().filter(|_| is_first_advice() || would_gain) {
            ADVICE.call_once(|| log::warn!("sorting on the CPU, since {reason}: {remedy}"));
        }
    }

    fn start_up(&self) -> StartUp {
        *self.start_up.get_or_init(|| match likely_vendor() {
            None => StartUp::NoGpu,
            Some(_) if kernels_are_cached() => StartUp::Driver,
            Some(vendor) => StartUp::Compile {
                is_serial: vendor == Vendor::Hip,
                missed_seconds: *MISSED_SECONDS.lock(),
            },
        })
    }
}
