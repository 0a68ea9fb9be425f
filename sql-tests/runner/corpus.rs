//! DataFusion's own sqllogictest files, read from where cargo unpacked them.
//!
//! `CORPUS_FILTER=window` runs only the files with that in their path, and pins nothing.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, thread};

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion_gpu_sort::{CpuFallbackExec, CpuReason, Mode};
use datafusion_sqllogictest::{read_dir_recursive, setup_scratch_dir};
use futures::FutureExt;
use sqllogictest::{TestError, TestErrorKind, parse_file};
use tokio::runtime::Builder;

use crate::session::{Plan, Ran, Record, Session};
use crate::{package_directory, ties};

const PINNED: &str = "corpus-counts.txt";
/// Unoptimized builds of the planner recurse deeply.
const STACK_BYTES: usize = 32 << 20;
/// Far longer than any record takes.
const HANG: Duration = Duration::from_secs(180);

#[derive(Default)]
struct Tally {
    counts: BTreeMap<String, usize>,
    failures: Vec<String>,
}

impl Tally {
    fn add(&mut self, what: impl Into<String>, count: usize) {
        *self.counts.entry(what.into()).or_default() += count;
    }
}

#[test]
#[ignore = "takes minutes"]
fn datafusion_corpus() {
    let pinned = package_directory().canonicalize().unwrap().join(PINNED);
    let package = corpus_package();
    let filter = env::var("CORPUS_FILTER").unwrap_or_default();
    let root = package.join("test_files");
    let mut files = read_dir_recursive(&root).unwrap();
    files.retain(|file| {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap();
        // The TPC-H file reads generated tables. `tests/sql/tpch.rs` covers its queries.
        name.ends_with(".slt") && name.contains(&filter) && !name.starts_with("tpch/")
    });
    files.sort_by_key(|file| file.metadata().unwrap().len());

    // The files write below the working directory, and read from beside it.
    let scratch = tempfile::tempdir().unwrap();
    let working = scratch.path().join("datafusion/sqllogictest");
    fs::create_dir_all(&working).unwrap();
    symlink(package.join("data"), working.join("data")).unwrap();
    env::set_current_dir(working).unwrap();

    let (files, tally) = (Mutex::new(files), Mutex::new(Tally::default()));
    let work = || {
        let mut runtime = Builder::new_multi_thread();
        let runtime = runtime
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
            .unwrap();
        let next = || files.lock().unwrap().pop();
        while let Some(file) = next() {
            runtime.block_on(run_file(&file, file.strip_prefix(&root).unwrap(), &tally));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, work)
                .unwrap();
        }
    });

    let Tally { counts, failures } = tally.into_inner().unwrap();
    let lines = counts
        .iter()
        .map(|(what, count)| format!("{count:6}  {what}\n"));
    let counts = String::from_iter(lines);
    println!("{}\n{counts}", failures.join("\n"));
    assert!(
        failures.is_empty(),
        "{} records pass only without the GPU",
        failures.len()
    );
    if filter.is_empty() {
        let expected = fs::read_to_string(pinned).unwrap();
        assert!(counts == expected, "{PINNED} has other counts:\n{expected}");
    }
}

fn corpus_package() -> PathBuf {
    let arguments = [
        "metadata",
        "--format-version=1",
        "--filter-platform=host-tuple",
    ];
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|package| package["name"] == "datafusion-sqllogictest");
    let manifest = Path::new(package.unwrap()["manifest_path"].as_str().unwrap());
    manifest.parent().unwrap().into()
}

/// Why a record did not pass on the GPU.
enum Difference {
    Allowed(&'static str),
    Failure(String),
}

async fn run_file(file: &Path, name: &Path, tally: &Mutex<Tally>) {
    let records = parse_file(file).unwrap().into_iter();
    let records: Vec<_> = records
        .take_while(|record| !matches!(record, Record::Halt { .. }))
        .filter(|record| !sql(record).is_some_and(|sql| sql.contains("s3://")))
        .collect();
    let add = |what: &str, count| tally.lock().unwrap().add(what, count);

    let Some(mut session) = open(name, Mode::Require).await else {
        return add("files that need a feature this build lacks", 1);
    };
    add("files", 1);
    let mut differences = BTreeMap::new();
    for (index, record) in records.iter().enumerate() {
        let ran = run(&mut session, record).await;
        let Some(sql) = sql(record) else { continue };
        let difference = match ran {
            Some(ran) if prints_metrics(sql, &ran) => {
                add("records that print metrics, which vary from run to run", 1);
                continue;
            }
            Some(ran) => {
                count_sorts(&ran, sql, &mut tally.lock().unwrap());
                difference(&session, record, ran).await
            }
            None => Some(Difference::Failure(format!("{name:?} panicked in {sql}"))),
        };
        match difference {
            Some(difference) => drop(differences.insert(index, difference)),
            None => add("records that pass", 1),
        }
    }

    // Many records fail with or without a GPU, for data files that the package lacks.
    let Some((&last, _)) = differences.last_key_value() else {
        return;
    };
    let mut stock = open(name, Mode::Off).await.unwrap();
    for (index, record) in records[..=last].iter().enumerate() {
        let difference = differences.remove(&index);
        if difference.is_none() && matches!(record, Record::Query { sql, .. } if only_reads(sql)) {
            continue;
        }
        let passes = run(&mut stock, record)
            .await
            .is_some_and(|ran| ran.result.is_ok());
        match difference {
            Some(_) if !passes => add("records that fail in DataFusion alone too", 1),
            Some(Difference::Allowed(kind)) => add(kind, 1),
            Some(Difference::Failure(error)) => tally.lock().unwrap().failures.push(error),
            None => {}
        }
    }
}

async fn open(name: &Path, mode: Mode) -> Option<Session> {
    setup_scratch_dir(name).unwrap();
    // A fixture panics if its data is missing.
    AssertUnwindSafe(Session::new(name, mode))
        .catch_unwind()
        .await
        .ok()?
}

async fn run(session: &mut Session, record: &Record) -> Option<Ran> {
    let ran = AssertUnwindSafe(session.run(record.clone())).catch_unwind();
    match tokio::time::timeout(HANG, ran).await {
        Ok(ran) => ran.ok(),
        Err(_) => panic!("this record hangs: {record:?}"),
    }
}

async fn difference(session: &Session, record: &Record, ran: Ran) -> Option<Difference> {
    let (sql, error) = (sql(record)?, ran.result.err()?);
    if let TestErrorKind::QueryResultMismatch {
        expected, actual, ..
    } = error.kind()
    {
        if starts_with(sql, "explain") {
            return Some(Difference::Allowed("records that differ in plan text"));
        }
        if sorted_lines(&expected) == sorted_lines(&actual) && ends_in_group_by(session, sql).await
        {
            return Some(Difference::Allowed(
                "records that differ in the order of groups, with no ORDER BY",
            ));
        }
        if only_reads(sql)
            && ran.report.gpu_sorts > 0
            && let Ok(true) = ties::explain_the_difference(session.ctx(), sql).await
        {
            return Some(Difference::Allowed(
                "records that differ in the order of ties",
            ));
        }
    }
    if let TestErrorKind::Ok { .. } = error.kind()
        && ran.report.gpu_sorts > 0
        && record
            .to_string()
            .contains("Not enough memory to continue external sort")
    {
        return Some(Difference::Allowed(
            "records that expect the sort to run out of memory",
        ));
    }
    let error = error.display(false).to_string();
    Some(
        match error.contains("is 'require', but") && error.contains("Union") {
            true => Difference::Allowed("records that are refused for a Union key"),
            false => Difference::Failure(error),
        },
    )
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort();
    lines
}

async fn ends_in_group_by(session: &Session, sql: &str) -> bool {
    let Ok(LogicalPlan::Projection(top)) = session.ctx().state().create_logical_plan(sql).await
    else {
        return false;
    };
    matches!(*top.input, LogicalPlan::Aggregate(_))
}

/// Whether it is an `EXPLAIN ANALYZE` that ran as it should, whatever it printed.
fn prints_metrics(sql: &str, ran: &Ran) -> bool {
    let kind = ran.result.as_ref().err().map(TestError::kind);
    starts_with(sql, "explain")
        && sql.to_lowercase().contains("analyze")
        && matches!(kind, None | Some(TestErrorKind::QueryResultMismatch { .. }))
}

fn count_sorts(ran: &Ran, sql: &str, tally: &mut Tally) {
    let Some(plan) = ran.plan.as_ref().filter(|_| !starts_with(sql, "explain")) else {
        return;
    };
    tally.add("sorts on the GPU", ran.report.gpu_sorts);
    for reason in &ran.report.fallback_reasons {
        tally.add(format!("sorts on the CPU: {reason}"), 1);
    }
    for reason in &ran.report.other_cpu_reasons {
        // Counted by use, since there are dozens of functions.
        let kind = match reason {
            CpuReason::UnsupportedFunction { usage, .. } => format!("a function {usage}"),
            other => other.to_string(),
        };
        tally.add(format!("other operators on the CPU: {kind}"), 1);
    }
    tally.add(
        "sorts, windows and ordered aggregates on the CPU with no reason given",
        unexplained(plan, false),
    );
}

/// How many operators of `plan` need a reason and lack one.
fn unexplained(plan: &Plan, has_reason: bool) -> usize {
    let is_ordered_aggregate = plan
        .downcast_ref::<AggregateExec>()
        .is_some_and(|aggregate| {
            let mut calls = aggregate.aggr_expr().iter();
            aggregate.mode().output_mode() == AggregateOutputMode::Final
                && calls.any(|call| !call.order_bys().is_empty() || call.fun().name() == "median")
        });
    let is_window = plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>();
    let needs_reason = plan.is::<SortExec>() || is_window || is_ordered_aggregate;
    // A reason covers the first such operator below it.
    let below = plan.is::<CpuFallbackExec>() || (has_reason && !needs_reason);
    let children = plan.children().into_iter();
    let among_children: usize = children.map(|child| unexplained(child, below)).sum();
    usize::from(needs_reason && !has_reason) + among_children
}

fn sql(record: &Record) -> Option<&str> {
    match record {
        Record::Statement { sql, .. } | Record::Query { sql, .. } => Some(sql),
        _ => None,
    }
}

fn only_reads(sql: &str) -> bool {
    ["select", "with", "("]
        .iter()
        .any(|word| starts_with(sql, word))
}

fn starts_with(sql: &str, word: &str) -> bool {
    sql.trim_start().to_lowercase().starts_with(word)
}
