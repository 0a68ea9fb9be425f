//! How far a sort has come, for a host to show.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;

use crate::GpuSortExec;
use crate::plan::exact_rows;

/// The rows that have gone into a sort and come out. It displays as one line.
#[derive(Clone, Copy, Debug, Default)]
pub struct SortProgress {
    /// The rows of the input, if they are known beforehand.
    pub expected: Option<usize>,
    /// The rows read so far, if the input counts them.
    pub read: Option<usize>,
    /// The rows output so far.
    pub output: usize,
    /// The most rows that will be output.
    pub limit: Option<usize>,
}

impl SortProgress {
    /// Work that ends sooner should show nothing.
    pub const DELAY: Duration = Duration::from_millis(500);
}

impl fmt::Display for SortProgress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (verb, done, all) = match (self.output, self.read.or(self.expected)) {
            (0, None) => return f.write_str("Sorting"),
            (0, Some(read)) if Some(read) == self.expected => ("Sorting", read, None),
            (0, Some(read)) => ("Read", read, self.expected),
            (output, all) => {
                let all = all.map(|all| all.min(self.limit.unwrap_or(all)));
                ("Delivered", output, all)
            }
        };
        match all.filter(|&all| all > 0 && all >= done) {
            Some(all) => {
                let percent = 100 * done / all;
                let (bar, done, all) = ("#".repeat(percent / 5), grouped(done), grouped(all));
                write!(f, "[{bar:20}] {verb} {done} of {all} rows ({percent}%)")
            }
            None => write!(f, "{verb} {} rows", grouped(done)),
        }
    }
}

pub(crate) fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Follows the last sort of a plan, whether the GPU or DataFusion does it.
#[derive(Clone, Debug)]
pub struct PlanProgress {
    /// Weak, so that a display keeps no cancelled query alive.
    sort: Weak<dyn ExecutionPlan>,
    expected: Option<usize>,
}

impl PlanProgress {
    /// `None` if the plan has no sort.
    pub fn of(plan: &Arc<dyn ExecutionPlan>) -> Option<Self> {
        match plan.is::<GpuSortExec>() || plan.is::<SortExec>() {
            true => Some(Self {
                sort: Arc::downgrade(plan),
                expected: exact_rows(plan.children()[0].as_ref()),
            }),
            false => plan.children().into_iter().find_map(Self::of),
        }
    }

    /// `None` once the plan has been dropped.
    pub fn now(&self) -> Option<SortProgress> {
        let sort = self.sort.upgrade()?;
        Some(SortProgress {
            expected: self.expected,
            read: output_rows(sort.children()[0].as_ref()),
            output: output_rows(sort.as_ref()).unwrap_or(0),
            limit: sort.fetch(),
        })
    }
}

/// Follows the sort of a plan that is yet to be made. Clones follow the same one.
#[derive(Clone, Debug, Default)]
pub struct SharedProgress(Arc<parking_lot::Mutex<Option<PlanProgress>>>);

impl SharedProgress {
    /// Starts to follow `plan`.
    pub fn follow(&self, plan: &Arc<dyn ExecutionPlan>) {
        *self.0.lock() = PlanProgress::of(plan);
    }

    /// `None` before there is a plan with a sort, and once it has been dropped.
    pub fn now(&self) -> Option<SortProgress> {
        self.0.lock().as_ref()?.now()
    }
}

fn output_rows(plan: &dyn ExecutionPlan) -> Option<usize> {
    match (plan.metrics(), &plan.children()[..]) {
        (None, [child]) => output_rows(child.as_ref()),
        (metrics, _) => metrics?.output_rows(),
    }
}

/// Follows a [`TableSort`](crate::table::TableSort), which has no plan. Clones share their counts.
#[derive(Clone, Debug, Default)]
pub struct TableProgress(Arc<parking_lot::Mutex<SortProgress>>);

impl TableProgress {
    /// The counts of the sort that started last.
    pub fn now(&self) -> SortProgress {
        *self.0.lock()
    }

    pub(crate) fn start(&self, rows: usize, limit: Option<usize>) {
        *self.0.lock() = SortProgress {
            expected: Some(rows),
            limit,
            ..SortProgress::default()
        };
    }

    pub(crate) fn add_read(&self, rows: usize) {
        *self.0.lock().read.get_or_insert(0) += rows;
    }

    pub(crate) fn add_output(&self, rows: usize) {
        self.0.lock().output += rows;
    }
}
