//! The cases whose geometric mean is the headline, with our time by phase.

use std::fs;
use std::time::Duration;

use arrow::array::RecordBatch;
use criterion::{Criterion, SamplingMode};
use datafusion_gpu_sort::Mode;
use datafusion_gpu_sort::engine::{Gpu, used_bytes};

use crate::cases::{Case, Shape, for_each_table};
use crate::chart::chart;
use crate::data::{MILLION, Table, count_rows};
use crate::report::{Cell, Sheet, ms, speedup};
use crate::resident::Watch;
use crate::session::{Details, Run};
use crate::trial::{Trial, time_stock};
use crate::verify::verify;
use crate::{options, peers};

const SET: &str = "headline";
const MIB: usize = 1 << 20;

fn cases() -> Vec<Case> {
    use Shape::{Limit, Sort, Window};
    use Table::{Floats, Groups, Integers, Lineitem, Urls};
    const FOUR_KEYS: &[&str] = &["l_linenumber", "l_partkey", "l_suppkey", "l_orderkey"];
    let groups = |name, shape| Case {
        keys: &["g", "k"],
        ..Case::by_k(name, Groups(50 * MILLION), shape)
    };
    let lineitem = |name, columns, keys| Case {
        columns,
        keys,
        ..Case::by_k(name, Lineitem(5.0), Sort)
    };
    vec![
        Case::by_k("i64_1M", Integers(MILLION), Sort),
        Case::by_k("i64_10M", Integers(10 * MILLION), Sort),
        Case::by_k("i64_100M", Integers(100 * MILLION), Sort),
        Case::by_k("limit_1M_of_100M", Integers(100 * MILLION), Limit(MILLION)),
        Case::by_k("f64_nulls_100M", Floats(100 * MILLION), Sort),
        Case::by_k("url_20M", Urls(20 * MILLION), Sort),
        groups("two_keys_50M", Sort),
        groups("window_50M", Window),
        lineitem("lineitem_four_keys", FOUR_KEYS, FOUR_KEYS),
        lineitem(
            "lineitem_comment",
            &["l_comment", "l_orderkey"],
            &["l_comment"],
        ),
        lineitem("lineitem_all_columns", &[], &["l_shipdate", "l_partkey"]),
    ]
}

pub fn run(gpu: &Gpu) {
    let (mut sheet, mut bars) = (Sheet::new(SET), Vec::new());
    for_each_table(SET, cases(), |input, cases| {
        let ours = Vec::from_iter(cases.iter().map(|case| time_ours(case, input)));
        let peers = peers::time(["session", "polars", "duckdb"], input, cases);
        for ((case, ours), [session, polars, duckdb]) in cases.iter().zip(ours).zip(peers) {
            let stock = time_stock(case, input, Duration::MAX);
            let best = [stock, duckdb, polars].into_iter().flatten().min();
            bars.extend(best.map(|best| (case.name.clone(), best.div_duration_f64(ours.time))));
            let times = [
                ("DataFusion", ms(stock)),
                ("DuckDB", ms(duckdb)),
                ("Polars", ms(polars)),
                ("Ours", ms(ours.time)),
                ("Over the best peer", speedup(best, ours.time)),
                ("From Python", ms(session)),
            ];
            sheet.row(&case.name, times.into_iter().chain(phases(&ours, gpu)));
        }
    });
    if !bars.is_empty() {
        let logs = bars.iter().map(|(_, ratio)| ratio.ln());
        let mean = (logs.sum::<f64>() / bars.len() as f64).exp();
        sheet.line(&format!("| Geometric mean | | | | | {mean:.2}x | | | |"));
        fs::write(
            options::output("headline.svg"),
            chart(&bars, &gpu.info().name),
        )
        .unwrap();
    }
}

/// The best of criterion's runs.
fn time_ours(case: &Case, input: &[RecordBatch]) -> Run {
    let trial = Trial::new(Some(Mode::Auto), case, input);
    let mut best = check(&trial, case, input);
    let mut run = |_| {
        let run = trial.run();
        let time = run.time;
        best.keep_best(run);
        time
    };
    Criterion::default()
        .sample_size(10)
        .nresamples(10_000)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_millis(200))
        .benchmark_group(SET)
        .sampling_mode(SamplingMode::Flat)
        .bench_function(&case.name, |bencher| {
            bencher.iter_custom(|runs| (0..runs).map(&mut run).sum())
        });
    best
}

/// A run that verifies the answer and prints the memory that it took.
fn check(trial: &Trial, case: &Case, input: &[RecordBatch]) -> Run {
    let watch = Watch::start();
    let before = watch.peak();
    let (run, output) = trial.answer();
    let growth = watch.peak().saturating_sub(before);

    let (rows, schema, report) = (count_rows(input), input[0].schema(), &run.about.report);
    let names = case.columns_read(&schema);
    let read = Vec::from_iter(names.iter().map(|name| schema.index_of(name).unwrap()));
    let input_bytes: usize = input
        .iter()
        .map(|batch| used_bytes(&batch.project(&read).unwrap()))
        .sum();
    let output_bytes: usize = output.iter().map(used_bytes).sum();
    verify(case, input, output);
    println!(
        "{}: verified, {} of {rows} rows on the GPU {:?}. Device peak {} MiB (3x input + 8 B/row: {}). \
         Host growth {} MiB (output + 512: {})",
        case.name,
        report.total("gpu_rows"),
        report.fallback_reasons,
        report.total("peak_device_bytes") / MIB,
        (3 * input_bytes + 8 * rows) / MIB,
        growth / MIB,
        output_bytes / MIB + 512,
    );
    run
}

/// Where the time went, and its ratio to what the bytes that were moved take on the link alone.
fn phases(run: &Run, gpu: &Gpu) -> [Cell; 2] {
    let Details { planning, report } = &run.about;
    let engine = ["upload_time", "sort_time", "download_time"];
    let mut phases = vec![*planning];
    phases.extend(engine.map(|phase| Duration::from_nanos(report.total(phase) as u64)));
    phases.push(run.time.saturating_sub(phases.iter().sum()));
    let moved = report.total("upload_bytes") + report.total("download_bytes");
    let link = match moved {
        0 => "on the CPU".into(),
        _ => format!(
            "{:.1}x",
            run.time.as_secs_f64() * gpu.link_speed() / moved as f64
        ),
    };
    let phases = Vec::from_iter(phases.into_iter().map(ms)).join(" + ");
    [
        ("Plan + upload + sort + download + the rest", phases),
        ("Times the link", link),
    ]
}
