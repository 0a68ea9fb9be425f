//! Inputs that no tuning has looked at, through SQL, the Arrow API and Python.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use datafusion_gpu_sort::Mode;
use datafusion_gpu_sort::engine::SortKey;
use datafusion_gpu_sort::table::{self, TableSort};

use crate::cases::{Case, Shape, for_each_table};
use crate::data::{MILLION, Table, count_rows};
use crate::peers;
use crate::report::{Sheet, ms, speedup};
use crate::session::RUNTIME;
use crate::timing::{Timed, best_of_three};
use crate::trial::{Trial, time_stock};
use crate::untuned::Untuned;
use crate::verify::verify;

const SET: &str = "untuned";
/// DataFusion alone would take minutes over dictionary keys.
const STOCK_LIMIT: Duration = Duration::from_secs(8);

pub fn run() {
    let case = |kind: Untuned| Case {
        keys: kind.keys(),
        ..Case::by_k(
            format!("{kind:?}"),
            Table::Untuned(kind, 10 * MILLION),
            Shape::Sort,
        )
    };
    let mut sheet = Sheet::new(SET);
    for_each_table(SET, Untuned::ALL.map(case).into(), |input, cases| {
        let case = &cases[0];
        let trial = Trial::new(Some(Mode::Auto), case, input);
        // This run may compile a kernel, so its time does not count.
        let first = trial.verified(case, input);
        let sql = best_of_three(trial.run().time, || trial.run().time);
        let arrow = time_arrow(case, input);
        let [python, polars, duckdb] = peers::time(["python", "polars", "duckdb"], input, cases)[0];
        let stock = time_stock(case, input, STOCK_LIMIT);

        let best = [stock, duckdb, polars].into_iter().flatten().min();
        let over = |time| {
            if time == Some(STOCK_LIMIT) {
                "over "
            } else {
                ""
            }
        };
        let against = |theirs| {
            let ratios = [Some(sql), Some(arrow), python]
                .into_iter()
                .flatten()
                .map(|ours| speedup(theirs, ours));
            over(theirs).to_owned() + Vec::from_iter(ratios).join(" ").trim()
        };
        let cells = [
            ("Rows", count_rows(input).to_string()),
            ("DataFusion", over(stock).to_owned() + &ms(stock)),
            ("DuckDB", ms(duckdb)),
            ("Polars", ms(polars)),
            ("SQL", ms(sql)),
            ("Arrow", ms(arrow)),
            ("Python", ms(python)),
            ("Each over DataFusion", against(stock)),
            ("Each over the best peer", against(best)),
            (
                "SQL's rows on the GPU",
                first.about.report.total("gpu_rows").to_string(),
            ),
        ];
        sheet.row(&case.name, cells);
    });
}

fn time_arrow(case: &Case, input: &[RecordBatch]) -> Duration {
    let schema = input[0].schema();
    let key = |name: &&str| SortKey {
        column: schema.index_of(name).unwrap(),
        options: SortOptions::default().nulls_last(),
    };
    let sort = TableSort::by(case.keys.iter().map(key).collect());
    let table = table::Table::try_new(schema, input.to_vec()).unwrap();
    let run = || Timed::of(|| RUNTIME.block_on(sort.rows(&table)).unwrap());
    let first = {
        let first = run();
        verify(case, input, first.about.table.batches().to_vec());
        first.time
    };
    best_of_three(first, || run().time)
}
