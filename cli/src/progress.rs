//! A line on the terminal that follows a long sort.
//!
//! It is drawn on standard error, and gone before the first result is printed.

use std::fmt;
use std::io::{IsTerminal, stderr};
use std::sync::{Arc, Mutex, Weak};
use std::task::Poll;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, StatisticsArgs,
    StatisticsContext,
};
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::GpuSortExec;
use futures::{StreamExt, stream};
use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};

type Plan = Arc<dyn ExecutionPlan>;

/// A query that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// Has the session's sorts show their progress, if standard error is a terminal.
pub fn show(ctx: SessionContext) -> SessionContext {
    if !stderr().is_terminal() {
        return ctx;
    }
    let state = ctx.state();
    let planner = Arc::new(Planner(state.query_planner().clone()));
    let state = SessionStateBuilder::new_from_existing(state).with_query_planner(planner);
    SessionContext::new_with_state(state.build())
}

/// A planner, since an optimizer rule's node would show in `EXPLAIN`.
#[derive(Debug)]
struct Planner(Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let plan = self.0.create_physical_plan(query, session).await?;
        Ok(ProgressExec::above(plan))
    }
}

/// Keeps the line on the screen while any partition of its input runs.
#[derive(Debug)]
struct ProgressExec {
    input: Plan,
    sort: Plan,
    line: Mutex<Weak<Line>>,
}

impl ProgressExec {
    fn above(input: Plan) -> Plan {
        // The shell prints the results of an unbounded query while it runs.
        match last_sort(&input).filter(|_| !input.boundedness().is_unbounded()) {
            Some(sort) => Arc::new(Self {
                input,
                sort,
                line: Mutex::default(),
            }),
            None => input,
        }
    }

    fn line(&self) -> Arc<Line> {
        let mut shared = self.line.lock().unwrap();
        let line = shared
            .upgrade()
            .unwrap_or_else(|| Arc::new(Line::follow(self.sort.clone())));
        *shared = Arc::downgrade(&line);
        line
    }
}

fn last_sort(plan: &Plan) -> Option<Plan> {
    match plan.is::<GpuSortExec>() || plan.is::<SortExec>() {
        true => Some(plan.clone()),
        false => plan.children().into_iter().find_map(last_sort),
    }
}

impl DisplayAs for ProgressExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ProgressExec {
    datafusion_gpu_sort::pass_through!(input);

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::above(children[0].clone()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut batches = self.input.execute(partition, context)?;
        let mut line = Some(self.line());
        let batches = stream::poll_fn(move |cx| {
            let next = batches.poll_next_unpin(cx);
            match (&next, &line) {
                (Poll::Ready(None), _) => line = None,
                (Poll::Ready(Some(Err(_))), Some(line)) => line.bar.finish_and_clear(),
                _ => {}
            }
            next
        });
        let batches = RecordBatchStreamAdapter::new(self.schema(), batches);
        Ok(Box::pin(batches))
    }
}

/// Erased when it drops.
#[derive(Debug)]
struct Line {
    bar: ProgressBar,
}

impl Line {
    fn follow(sort: Plan) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr())
            .with_style(style.expect("the template is valid"));
        let (drawn, started) = (bar.downgrade(), Instant::now());
        let expected = exact_rows(sort.children()[0]);
        // A thread of its own, since a sort on the CPU can keep all of the runtime's busy.
        std::thread::spawn(move || {
            while let Some(bar) = drawn.upgrade() {
                if started.elapsed() > DELAY && !bar.is_finished() {
                    bar.set_message(status(&sort, expected));
                    bar.tick();
                }
                drop(bar);
                std::thread::sleep(TICK);
            }
        });
        Self { bar }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn status(sort: &Plan, expected: Option<usize>) -> String {
    let read = output_rows(sort.children()[0]);
    match (output_rows(sort).unwrap_or(0), read) {
        (0, None) => "Sorting".into(),
        (0, Some(read)) if Some(read) == expected => format!("Sorting {}", rows(read, None)),
        (0, Some(read)) => format!("Read {}", rows(read, expected)),
        (sorted, read) => {
            let all = read.or(expected);
            let all = all.map(|all| all.min(sort.fetch().unwrap_or(all)));
            format!("Delivered {}", rows(sorted, all))
        }
    }
}

fn rows(done: usize, all: Option<usize>) -> String {
    let count = |rows: usize| HumanCount(rows as u64);
    match all.filter(|&all| all > 0 && all >= done) {
        Some(all) => {
            let percent = 100 * done / all;
            format!("{} of {} rows ({percent}%)", count(done), count(all))
        }
        None => format!("{} rows", count(done)),
    }
}

fn output_rows(plan: &Plan) -> Option<usize> {
    match (plan.metrics(), &plan.children()[..]) {
        (None, [child]) => output_rows(child),
        (metrics, _) => metrics?.output_rows(),
    }
}

fn exact_rows(plan: &Plan) -> Option<usize> {
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new());
    let rows = statistics.ok()?.num_rows;
    rows.is_exact()?.then_some(*rows.get_value()?)
}
