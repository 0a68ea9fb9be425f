//! One case in one DataFusion session.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::Mode;
use tokio::runtime::Runtime;

use crate::cases::{Case, for_each_table};
use crate::report::Sheet;
use crate::session::{RUNTIME, Run, compare, execute, session};
use crate::timing::{best_of_three, race};
use crate::verify::verify;
use crate::{options, tpch};

#[derive(Clone)]
pub struct Trial {
    ctx: SessionContext,
    sql: Arc<str>,
}

impl Trial {
    /// With the extension in this mode, or DataFusion alone.
    pub fn new(mode: Option<Mode>, case: &Case, input: &[RecordBatch]) -> Self {
        let partitions = case.table.partitions().min(input.len());
        let dealt = |first| input[first..].iter().step_by(partitions).cloned().collect();
        let ctx = session(mode);
        tpch::register(&ctx, ("t", (0..partitions).map(dealt).collect()));
        Self {
            ctx,
            sql: case.sql().into(),
        }
    }

    pub async fn execute(self) -> (Run, Vec<RecordBatch>) {
        execute(&self.ctx, &self.sql).await
    }

    pub fn answer(&self) -> (Run, Vec<RecordBatch>) {
        RUNTIME.block_on(execute(&self.ctx, &self.sql))
    }

    pub fn run(&self) -> Run {
        self.answer().0
    }

    pub fn verified(&self, case: &Case, input: &[RecordBatch]) -> Run {
        let (run, answer) = self.answer();
        verify(case, input, answer);
        run
    }

    /// The time of one run, or `limit` if it takes longer.
    fn time_up_to(&self, limit: Duration) -> Duration {
        // A timeout leaves busy tasks running. Dropping their runtime waits until they have stopped.
        let runtime = Runtime::new().unwrap();
        let (trial, (sender, receiver)) = (self.clone(), mpsc::channel());
        let task = runtime.spawn(async move { sender.send(trial.execute().await).ok() });
        match receiver.recv_timeout(limit) {
            Err(mpsc::RecvTimeoutError::Timeout) => {
                task.abort();
                limit
            }
            done => done.unwrap().0.time.min(limit),
        }
    }
}

/// The time of DataFusion alone, if it is wanted. It is stopped at `limit`.
pub fn time_stock(case: &Case, input: &[RecordBatch], limit: Duration) -> Option<Duration> {
    options::wants("datafusion").then(|| {
        let stock = Trial::new(None, case, input);
        best_of_three(stock.time_up_to(limit), || stock.run().time)
    })
}

/// Runs a set in which the extension, in this mode, takes turns with DataFusion alone.
pub fn race_stock(set: &'static str, mode: Mode, cases: Vec<Case>) {
    let mut sheet = Sheet::new(set);
    for_each_table(set, cases, |input, cases| {
        for case in cases {
            let sides = [None, Some(mode)].map(|mode| Trial::new(mode, case, input));
            let first = [sides[0].run(), sides[1].verified(case, input)];
            sheet.row(
                &case.name,
                compare(race(3, first, |side| sides[side].run())),
            );
        }
    });
}
