//! Large sorts at once, which must get through no fewer rows a second than one at a time.

use arrow::array::RecordBatch;
use datafusion_gpu_sort::Mode;
use futures::{StreamExt, stream};

use crate::cases::{Case, for_each_table};
use crate::data::{MILLION, Table::Integers, count_rows};
use crate::report::{Sheet, ms, speedup};
use crate::session::RUNTIME;
use crate::timing::{Timed, take_turns};
use crate::trial::Trial;
use crate::verify::verify;

const SET: &str = "concurrent";
const SORTS: usize = 8;
const ROUNDS: usize = 3;

pub fn run() {
    let case = Case::sort(format!("{SORTS}_of_50M"), Integers(50 * MILLION));
    for_each_table(SET, vec![case], |input, cases| {
        let case = &cases[0];
        let trial = Trial::new(Some(Mode::Auto), case, input);
        let [in_turn, together] = take_turns(ROUNDS, |side, round| {
            let (all, answers) = sort_all(&trial, [1, SORTS][side]);
            if round == 0 {
                answers
                    .into_iter()
                    .for_each(|answer| verify(case, input, answer));
            }
            all
        });

        let millions = (SORTS * count_rows(input)) as f64 / 1e6;
        let rate = |all: &Timed<_>| format!("{:.0}", millions / all.time.as_secs_f64());
        let cells = [
            ("One at a time", ms(in_turn.time)),
            ("Million rows a second", rate(&in_turn)),
            ("At once", ms(together.time)),
            ("Million rows a second", rate(&together)),
            ("Speed at once", speedup(in_turn.time, together.time)),
            ("Rows on the GPU", together.about.to_string()),
        ];
        Sheet::new(SET, ROUNDS).row(&case.name, cells);
    });
}

/// The time of all sorts with their rows on the GPU, and the answers, which are held to the end.
fn sort_all(trial: &Trial, at_once: usize) -> (Timed<usize>, Vec<Vec<RecordBatch>>) {
    let sort = |_| async { tokio::spawn(trial.clone().execute()).await.unwrap() };
    let sorts = stream::iter(0..SORTS).map(sort).buffered(at_once);
    let Timed {
        time,
        about: (runs, answers),
    } = Timed::of(|| RUNTIME.block_on(sorts.unzip::<_, _, Vec<_>, _>()));
    let about = runs.iter().map(|run| run.about.total("gpu_rows")).sum();
    (Timed { time, about }, answers)
}
