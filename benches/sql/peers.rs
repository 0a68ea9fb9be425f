//! Engines that run in Python, each in a process of its own that holds the same table.

use std::io::BufWriter;
use std::process::Command;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::ipc::writer::FileWriter;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use crate::cases::{Case, Shape};
use crate::options;
use crate::process::Process;

/// For each case, the time of each engine: `None` if it is not wanted, or has failed and said why.
pub fn time<const N: usize>(
    engines: [&str; N],
    table: &[RecordBatch],
    cases: &[Case],
) -> Vec<[Option<Duration>; N]> {
    let mut times = vec![[None; N]; cases.len()];
    if !engines.into_iter().any(options::wants) {
        return times;
    }
    let shards = table.par_chunks(table.len().div_ceil(rayon::current_num_threads()));
    let files: Vec<_> = shards.map(write).collect();
    let loading = engines.map(|engine| options::wants(engine).then(|| start(engine, &files)));
    // None is timed until all are idle, and each gives its memory back before the next runs.
    let loaded = loading.map(|python| python.and_then(|mut python| python.read().map(|_| python)));
    for (engine, python) in loaded.into_iter().enumerate() {
        let Some(mut python) = python else { continue };
        for (times, case) in times.iter_mut().zip(cases) {
            let seconds = python.ask(&query(case, table));
            times[engine] = seconds.map(|text| Duration::from_secs_f64(text.parse().unwrap()));
        }
    }
    times
}

fn start(engine: &str, files: &[NamedTempFile]) -> Process {
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("peers.py"), engine]);
    Process::start(python.args(files.iter().map(NamedTempFile::path)))
}

fn query(case: &Case, table: &[RecordBatch]) -> String {
    let shape = match case.shape {
        Shape::Sort => "sort".into(),
        Shape::Window => "window".into(),
        Shape::Limit(rows) => rows.to_string(),
    };
    let columns = case.columns_read(&table[0].schema()).join(",");
    [case.sql(), columns, case.keys.join(","), shape].join("\t")
}

fn write(batches: &[RecordBatch]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let buffered = BufWriter::new(file.reopen().unwrap());
    let mut writer = FileWriter::try_new(buffered, &batches[0].schema()).unwrap();
    batches
        .iter()
        .for_each(|batch| writer.write(batch).unwrap());
    writer.finish().unwrap();
    file
}
