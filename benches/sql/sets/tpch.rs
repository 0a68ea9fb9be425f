//! TPC-H's 22 queries at scale factor 10, where the extension must not be slower than DataFusion alone.

use arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::Mode;

use crate::data::PARTITIONS;
use crate::report::Sheet;
use crate::session::{RUNTIME, Run, compare, execute, session};
use crate::timing::take_turns;
use crate::verify::assert_same;
use crate::{options, tpch};

const SET: &str = "tpch";
const ROUNDS: usize = 5;

pub fn run() {
    let name = |number| format!("q{number:02}");
    let numbers = Vec::from_iter((1..=22).filter(|&number| options::chosen(SET, &name(number))));
    if numbers.is_empty() {
        return;
    }
    let scale = 10.0 * options::scale();
    let sides = [None, Some(Mode::Auto)].map(session);
    for table in tpch::tables(scale, PARTITIONS as i32) {
        sides
            .iter()
            .for_each(|ctx| tpch::register(ctx, table.clone()));
    }
    let mut sheet = Sheet::new(SET, ROUNDS);
    for number in numbers {
        let statements = tpch::statements(number, scale);
        let mut first_answers = [Vec::new(), Vec::new()];
        let best = take_turns(ROUNDS, |side, round| {
            let (run, rows) = answer(&sides[side], &statements);
            if round == 0 {
                first_answers[side] = rows;
            }
            run
        });
        assert_same(&first_answers[1], &first_answers[0], &keys(&statements));
        sheet.row(&name(number), compare(best));
    }
}

/// Runs every statement, and returns what the `select` gave.
fn answer(ctx: &SessionContext, statements: &[String]) -> (Run, Vec<RecordBatch>) {
    let mut results = Vec::from_iter(
        statements
            .iter()
            .map(|sql| RUNTIME.block_on(execute(ctx, sql))),
    );
    results.swap_remove(
        statements
            .iter()
            .position(|sql| sql.starts_with("select"))
            .unwrap(),
    )
}

/// The columns of the ORDER BY, which in these queries are all in the answer.
fn keys(statements: &[String]) -> Vec<&str> {
    let clauses = statements
        .iter()
        .filter_map(|sql| sql.split_once("order by"));
    let keys = clauses.flat_map(|(_, keys)| keys.split(','));
    keys.filter_map(|key| key.split_whitespace().next())
        .collect()
}
