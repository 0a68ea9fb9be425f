//! How much work pays for the GPU. `cargo bench --bench sql -- 'thresholds/|first/'` measures it.

use super::cost::cpu_seconds;

/// What DataFusion would take, by the cost model, over an input that pays for starting the driver and for
/// the slower exit.
const DRIVER_SECONDS: f64 = 0.25;
/// The same for compiling the kernels side by side.
const COMPILE_SECONDS: f64 = 3.65;
/// Below this LIMIT, DataFusion's TopK finishes before the driver would have started.
const MIN_LIMIT_STOPPED: usize = 50_000;
/// A cost that no single sort repays is taken once it is no more than this part of the process's time.
const AFFORDABLE_SHARE: f64 = 0.1;

/// What DataFusion would do with the rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// Sort them and merge them.
    Sort,
    /// Sort each partition for a window, with no merge.
    Window,
    /// Group them, for a median or for the total of each partition.
    Grouping,
    /// Read them once, for the first or the last of each group.
    Scan,
}

impl Work {
    /// Whether DataFusion buffers the input too, so that buffering it first costs nothing.
    pub(super) fn holds_all_rows(self) -> bool {
        matches!(self, Self::Sort | Self::Window)
    }

    /// The fewest rows that pay for the transfers to a running GPU.
    pub(super) fn min_rows(self) -> usize {
        match self {
            Self::Sort | Self::Window => 50_000,
            Self::Grouping => 500_000,
            Self::Scan => 1_000_000,
        }
    }

    /// The part of a sort's time that DataFusion takes at least.
    fn share(self) -> f64 {
        match self {
            Self::Sort => 1.0,
            Self::Window => 0.6,
            Self::Grouping => 0.12,
            Self::Scan => 0.04,
        }
    }
}

/// Some rows of the input.
#[derive(Clone, Copy, Default)]
pub struct InputSize {
    pub rows: usize,
    pub bytes: usize,
}

impl InputSize {
    /// That of so many rows like these, unless these are more.
    pub fn scaled_to(self, rows: usize) -> Self {
        let rows = rows.max(self.rows);
        let bytes = (self.bytes / self.rows.max(1)).saturating_mul(rows);
        Self { rows, bytes }
    }
}

/// What is still to do before a stopped GPU can sort.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StartUp {
    /// The machine seems to have none. Starting then fails at once, and says what to install.
    NoGpu,
    Driver,
    Compile {
        /// hipRTC compiles one program at a time.
        is_serial: bool,
        /// What DataFusion has spent in this process for lack of the kernels.
        missed_seconds: f64,
    },
}

impl StartUp {
    /// Whether a process of this age can start the GPU for sorts that may never come. Its exit then takes
    /// longer. A compile would hold up the exit for seconds, so none starts unless a sort waits for it.
    pub fn is_affordable(self, age_seconds: f64) -> bool {
        self == Self::Driver && DRIVER_SECONDS <= AFFORDABLE_SHARE * age_seconds
    }
}

/// What the thresholds of one sort depend on.
pub struct Thresholds {
    /// The user's, in place of all of ours.
    pub min_rows: Option<usize>,
    pub work: Work,
    /// How many such sorts DataFusion would run on a core each. Ours would share one GPU.
    pub parallel_sorts: usize,
    pub limit: Option<usize>,
    /// The cores that DataFusion would sort on.
    pub cores: usize,
}

impl Thresholds {
    pub(super) fn min_rows_when_running(&self) -> usize {
        self.min_rows
            .unwrap_or(self.work.min_rows() * self.parallel_sorts)
    }

    /// The time that DataFusion takes at least, and that a running GPU would save.
    pub(super) fn saved_seconds(&self, size: InputSize) -> f64 {
        match self.limit {
            Some(..MIN_LIMIT_STOPPED) => 0.0,
            _ => self.work.share() * cpu_seconds(self.cores, size.rows, size.bytes),
        }
    }

    /// Whether an input of this size should wait for the GPU to start.
    pub(super) fn pays_for(&self, start_up: StartUp, size: InputSize) -> bool {
        let saved = self.saved_seconds(size);
        match start_up {
            _ if size.rows < self.min_rows_when_running() => false,
            _ if self.min_rows.is_some() => true,
            StartUp::NoGpu => true,
            StartUp::Driver => saved >= DRIVER_SECONDS,
            // TopK needs little memory, so a LIMIT does not hold its rows until the kernels compile.
            StartUp::Compile { .. } if self.limit.is_some() => false,
            StartUp::Compile {
                is_serial,
                missed_seconds,
            } => {
                let cost = COMPILE_SECONDS * if is_serial { 2.0 } else { 1.0 };
                saved + AFFORDABLE_SHARE * missed_seconds >= cost
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SORT: Thresholds = Thresholds {
        min_rows: None,
        work: Work::Sort,
        parallel_sorts: 1,
        limit: None,
        cores: 16,
    };

    fn compile(is_serial: bool, missed_seconds: f64) -> StartUp {
        StartUp::Compile {
            is_serial,
            missed_seconds,
        }
    }

    /// The fewest whole millions of rows of this width that pay.
    fn millions(thresholds: Thresholds, start_up: StartUp, row_bytes: usize) -> Option<usize> {
        let size = |millions| {
            InputSize {
                rows: 1,
                bytes: row_bytes,
            }
            .scaled_to(millions * 1_000_000)
        };
        (1..1000).find(|&millions| thresholds.pays_for(start_up, size(millions)))
    }

    #[test]
    fn the_more_work_a_row_is_the_fewer_pay_for_the_driver() {
        let driver = |thresholds, row_bytes| millions(thresholds, StartUp::Driver, row_bytes);
        assert_eq!(driver(SORT, 16), Some(7));
        assert_eq!(driver(SORT, 200), Some(4));
        assert_eq!(driver(Thresholds { cores: 2, ..SORT }, 16), Some(3));
        assert_eq!(
            driver(
                Thresholds {
                    work: Work::Window,
                    ..SORT
                },
                16
            ),
            Some(12)
        );
        assert_eq!(
            driver(
                Thresholds {
                    work: Work::Grouping,
                    ..SORT
                },
                16
            ),
            Some(58)
        );
        assert_eq!(
            driver(
                Thresholds {
                    limit: Some(50_000),
                    ..SORT
                },
                16
            ),
            Some(7)
        );
        assert_eq!(
            driver(
                Thresholds {
                    limit: Some(49_999),
                    ..SORT
                },
                16
            ),
            None
        );
    }

    #[test]
    fn a_compile_takes_one_huge_sort_or_a_long_run_of_others() {
        assert_eq!(millions(SORT, compile(false, 0.0), 16), Some(100));
        assert_eq!(millions(SORT, compile(true, 0.0), 16), Some(200));
        assert_eq!(millions(SORT, compile(false, 37.0), 16), Some(1));
        assert_eq!(
            millions(
                Thresholds {
                    limit: Some(1 << 20),
                    ..SORT
                },
                compile(false, 37.0),
                16
            ),
            None
        );
        assert_eq!(
            millions(
                Thresholds {
                    min_rows: Some(2_000_000),
                    ..SORT
                },
                compile(true, 0.0),
                16
            ),
            Some(2)
        );
    }

    #[test]
    fn only_an_old_process_starts_the_driver_for_later_and_none_compiles() {
        assert!(!StartUp::Driver.is_affordable(2.0) && StartUp::Driver.is_affordable(3.0));
        assert!(!compile(false, 0.0).is_affordable(1e6));
    }
}
