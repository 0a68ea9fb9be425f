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
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
};
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::progress::{PlanProgress, SortProgress};
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

type Plan = Arc<dyn ExecutionPlan>;

const TICK: Duration = Duration::from_millis(100);

/// When the line is erased.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    /// For rows that may reach the screen while the query runs.
    FirstRow,
    LastRow,
}

/// Has the session's sorts show their progress, if standard error is a terminal.
pub fn show(ctx: SessionContext, until: Until) -> SessionContext {
    if !stderr().is_terminal() {
        return ctx;
    }
    let state = ctx.state();
    let planner = Arc::new(Planner(state.query_planner().clone(), until));
    let state = SessionStateBuilder::new_from_existing(state).with_query_planner(planner);
    SessionContext::new_with_state(state.build())
}

/// A planner, since an optimizer rule's node would show in `EXPLAIN`.
#[derive(Debug)]
struct Planner(Arc<dyn QueryPlanner + Send + Sync>, Until);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let plan = self.0.create_physical_plan(query, session).await?;
        Ok(ProgressExec::above(plan, self.1))
    }
}

/// Keeps the line on the screen while any partition of its input runs.
#[derive(Debug)]
struct ProgressExec {
    input: Plan,
    sort: PlanProgress,
    until: Until,
    line: Mutex<Weak<Line>>,
}

impl ProgressExec {
    fn above(input: Plan, until: Until) -> Plan {
        // The shell prints the results of an unbounded query while it runs.
        match PlanProgress::of(&input).filter(|_| !input.boundedness().is_unbounded()) {
            Some(sort) => Arc::new(Self {
                input,
                sort,
                until,
                line: Mutex::default(),
            }),
            None => input,
        }
    }

    fn line(&self) -> Arc<Line> {
        let mut shared = self.line.lock().unwrap();
        let sort = self.sort.clone();
        let line = shared
            .upgrade()
            .unwrap_or_else(|| Arc::new(Line::follow(move || sort.now())));
        *shared = Arc::downgrade(&line);
        line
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
        Ok(Self::above(children[0].clone(), self.until))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut batches = self.input.execute(partition, context)?;
        let (mut line, until) = (Some(self.line()), self.until);
        let batches = stream::poll_fn(move |cx| {
            let next = batches.poll_next_unpin(cx);
            match (&next, &line) {
                (Poll::Ready(None), _) => line = None,
                (Poll::Ready(Some(batch)), Some(line))
                    if batch.is_err() || until == Until::FirstRow =>
                {
                    line.bar.finish_and_clear()
                }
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
pub struct Line {
    bar: ProgressBar,
}

impl Line {
    pub fn follow(sort: impl Fn() -> Option<SortProgress> + Send + 'static) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr())
            .with_style(style.expect("the template is valid"));
        let (drawn, started) = (bar.downgrade(), Instant::now());
        // A thread of its own, since a sort on the CPU can keep all of the runtime's busy.
        std::thread::spawn(move || {
            while let Some(bar) = drawn.upgrade() {
                if started.elapsed() > SortProgress::DELAY && !bar.is_finished() {
                    bar.set_message(sort().map_or("Working".into(), |it| it.to_string()));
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
