//! One case in one DataFusion session.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::Mode;

use crate::cases::{Case, for_each_table};
use crate::data::PARTITIONS;
use crate::report::Sheet;
use crate::session::{RUNTIME, Run, compare, execute, session};
use crate::timing::take_turns;
use crate::tpch;
use crate::verify::verify;

#[derive(Clone)]
pub struct Trial {
    ctx: SessionContext,
    sql: Arc<str>,
}

impl Trial {
    /// With the extension in this mode, or DataFusion alone.
    pub fn new(mode: Option<Mode>, case: &Case, input: &[RecordBatch]) -> Self {
        let partitions = PARTITIONS.min(input.len());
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

    fn answer(&self) -> (Run, Vec<RecordBatch>) {
        RUNTIME.block_on(execute(&self.ctx, &self.sql))
    }

    pub fn verified(&self, case: &Case, input: &[RecordBatch]) -> Run {
        let (run, answer) = self.answer();
        verify(case, input, answer);
        run
    }
}

/// Runs a set in which the extension, in this mode, takes turns with DataFusion alone.
pub fn race_stock(set: &'static str, mode: Mode, cases: Vec<Case>) {
    // Many, since most of these cases take about a millisecond.
    const ROUNDS: usize = 15;
    let mut sheet = Sheet::new(set, ROUNDS);
    for_each_table(set, cases, |input, cases| {
        for case in cases {
            let sides = [None, Some(mode)].map(|mode| Trial::new(mode, case, input));
            let best = take_turns(ROUNDS, |side, round| match round {
                0 => sides[side].verified(case, input),
                _ => sides[side].answer().0,
            });
            sheet.row(&case.name, compare(best));
        }
    });
}
