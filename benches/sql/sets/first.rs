//! The first query of a new process, with the kernel cache empty and filled.
//!
//! Each run starts this program again. Only its query is timed, and then its exit.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use datafusion_gpu_sort::Mode;
use datafusion_gpu_sort::device::DeviceSelector;
use datafusion_gpu_sort::engine::Gpu;
use tempfile::tempdir;

use crate::cases::Case;
use crate::data::{MILLION, Table::Integers};
use crate::options;
use crate::process::Process;
use crate::report::{Sheet, beside_stock, ms};
use crate::session::RUNTIME;
use crate::timing::{Timed, take_turns};
use crate::trial::Trial;

const SET: &str = "first";
const ROUNDS: usize = 3;
/// Tells a new process its mode and its rows.
const REQUEST: &str = "BENCH_FIRST_QUERY";
const SIZES: [(&str, usize); 6] = [
    ("1e1", 10),
    ("1e5", 100_000),
    ("1e6", MILLION),
    ("2e6", 2 * MILLION),
    ("4e6", 4 * MILLION),
    ("1e7", 10 * MILLION),
];

/// Runs the query, if this is one of the new processes.
pub fn serve() -> bool {
    let Ok(request) = env::var(REQUEST) else {
        return false;
    };
    let (mode, rows) = request.split_once(' ').unwrap();
    let mode = match mode {
        "stock" => None,
        "auto" => Some(Mode::Auto),
        "fill" if RUNTIME.block_on(Gpu::open(&DeviceSelector::Auto)).is_err() => return true,
        _ => Some(Mode::Require),
    };
    let case = Case::sort(SET, Integers(rows.parse().unwrap()));
    let input = case.table.generate();
    let run = Trial::new(mode, &case, &input).verified(&case, &input);
    println!("{} {}", run.time.as_nanos(), run.about.total("gpu_rows"));
    true
}

pub fn run() {
    let sizes = Vec::from_iter(
        SIZES
            .into_iter()
            .filter(|(name, _)| options::chosen(SET, name)),
    );
    let Some(&(_, largest)) = sizes.last() else {
        return;
    };
    let filled = tempdir().unwrap();
    // With no card it ends without a query.
    let filling = start("fill", largest, filled.path());
    let has_card = filling.map(|(_, mut process)| process.wait()).is_some();

    println!("\nEach run is a new process, so the GPU is cold");
    let mut sheet = Sheet::new(SET, ROUNDS);
    for (name, rows) in sizes {
        let mut exits = [None; 4];
        let [stock, cold, warm, forced] = take_turns(ROUNDS, |side, round| {
            let empty = tempdir().unwrap();
            let (mode, cache) = match side {
                0 => ("stock", &filled),
                1 => ("auto", &empty),
                2 => ("auto", &filled),
                _ if has_card => ("require", &filled),
                _ => return Timed::of(|| 0),
            };
            let (run, exit) = query(mode, rows, cache.path(), round == 0);
            exits[side] = exits[side].or(exit);
            run
        });

        let mut row = |label: &str, ours: Timed<usize>, exit: Option<Duration>| {
            let mut cells = beside_stock(stock.time, ours.time, ours.about);
            cells.extend([("DataFusion's exit", ms(exits[0])), ("Our exit", ms(exit))]);
            sheet.row(&format!("{name}, {label}"), cells);
        };
        row("cache empty", cold, exits[1]);
        row("cache filled", warm, exits[2]);
        if has_card {
            row("cache filled, `require`", forced, exits[3]);
        }
    }
}

/// The query's time with its rows on the GPU, and the time `to_exit`. Otherwise the process is killed.
fn query(mode: &str, rows: usize, cache: &Path, to_exit: bool) -> (Timed<usize>, Option<Duration>) {
    let (run, mut process) = start(mode, rows, cache).expect("the new process failed");
    (run, to_exit.then(|| Timed::of(|| process.wait()).time))
}

/// A new process that has just finished its query, if it ran one.
fn start(mode: &str, rows: usize, cache: &Path) -> Option<(Timed<usize>, Process)> {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(REQUEST, format!("{mode} {rows}"));
    // NVIDIA's compiler has a cache of its own.
    command
        .env("XDG_CACHE_HOME", cache)
        .env("CUDA_CACHE_PATH", cache);
    let mut process = Process::start(&mut command);
    let line = process.read()?;
    let (nanoseconds, gpu_rows) = line.split_once(' ').unwrap();
    let time = Duration::from_nanos(nanoseconds.parse().unwrap());
    Some((
        Timed {
            time,
            about: gpu_rows.parse().unwrap(),
        },
        process,
    ))
}
