//! Times sorts through SQL, from a table in memory to the whole answer in memory, beside stock
//! DataFusion, DuckDB and Polars on the same data. `docs/performance.md` has the method.
//!
//! `cargo bench --bench sql -- headline/` runs one set; the others are `untuned/` and `sizes/`.
//! `BENCH_PEERS=datafusion` picks the peers, and `BENCH_SCALE=0.01` shrinks the tables. Each set's
//! table and chart go to `BENCH_OUTPUT`, or `target/bench`.

mod cases;
mod data;
mod peers;
mod report;
#[path = "../resident/mod.rs"]
mod resident;
mod trial;
mod untuned;
mod verify;

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use arrow::array::RecordBatch;
use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::GpuSortExt;
use datafusion_gpu_sort::device::DeviceSelector;
use datafusion_gpu_sort::engine::Gpu;
use tokio::runtime::Runtime;

use crate::cases::Case;
use crate::data::Table;
use crate::peers::Peers;
use crate::report::{PEERS, Row};
use crate::trial::Trial;

/// The table of the latest case, which the next may share.
struct Loaded {
    table: Table,
    batches: Vec<RecordBatch>,
    peers: Peers,
}

struct Bench {
    runtime: Runtime,
    gpu: Gpu,
    loaded: Option<Loaded>,
}

impl Bench {
    fn start(&mut self, case: &Case) -> Trial {
        let scale = env::var("BENCH_SCALE").map_or(1.0, |scale| scale.parse().unwrap());
        self.loaded.take_if(|loaded| loaded.table != case.table);
        let load = || Loaded {
            table: case.table,
            batches: case.table.generate(scale),
            peers: Peers::default(),
        };
        let input = &self.loaded.get_or_insert_with(load).batches;
        let trial = Trial::new(SessionContext::new().with_gpu_sort(), case, input);
        self.runtime.block_on(trial.check(case, input));
        trial
    }

    /// Times the peers, and sets them beside our trial.
    fn compare(&mut self, case: &Case, ours: Trial, peers: &[&str]) -> Row {
        let Loaded {
            batches,
            peers: python,
            ..
        } = self.loaded.as_mut().unwrap();
        let chosen = env::var("BENCH_PEERS").unwrap_or(PEERS.join(","));
        let peers = PEERS.map(|peer| {
            (peers.contains(&peer) && chosen.contains(peer)).then(|| match peer {
                "datafusion" => self
                    .runtime
                    .block_on(Trial::new(SessionContext::new(), case, batches).time_briefly()),
                _ => python.time(peer, case, batches),
            })
        });
        let (ours, report) = ours.best();
        let phases = ["upload_time", "sort_time", "download_time"]
            .map(|phase| Duration::from_nanos(report.total(phase) as u64));
        let moved = report.total("upload_bytes") + report.total("download_bytes");
        let link = Duration::from_secs_f64(moved as f64 / self.gpu.link_speed());
        Row {
            name: case.name.clone(),
            ours,
            phases,
            link,
            peers,
        }
    }

    fn run_set(&mut self, criterion: &mut Criterion, set: &str, cases: &[Case], peers: &[&str]) {
        let mut rows = Vec::new();
        for case in cases {
            let mut trial = None;
            // Criterion calls this only for the cases that its filter selects.
            criterion
                .benchmark_group(set)
                .sampling_mode(SamplingMode::Flat)
                .bench_function(&case.name, |bencher| {
                    let trial = trial.get_or_insert_with(|| self.start(case));
                    bencher.iter_custom(|iterations| self.runtime.block_on(trial.time(iterations)));
                });
            if let Some(trial) = trial {
                println!(
                    "{}",
                    rows.push_mut(self.compare(case, trial, peers)).markdown()
                );
            }
        }
        if !rows.is_empty() {
            let folder =
                PathBuf::from(env::var_os("BENCH_OUTPUT").unwrap_or("target/bench".into()));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(format!("{set}.md")), report::table(&rows)).unwrap();
            fs::write(
                folder.join(format!("{set}.svg")),
                report::chart(&rows, &self.gpu.info().name),
            )
            .unwrap();
        }
    }
}

fn all_sets(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    let gpu = runtime.block_on(Gpu::open(&DeviceSelector::Auto)).unwrap();
    println!(
        "On {}, whose link carries {:.1} GB/s",
        gpu.info().name,
        gpu.link_speed() / 1e9
    );
    let mut bench = Bench {
        runtime,
        gpu,
        loaded: None,
    };
    bench.run_set(criterion, "headline", &cases::headline(), &PEERS);
    bench.run_set(criterion, "untuned", &cases::untuned(), &PEERS);
    bench.run_set(criterion, "sizes", &cases::sizes(), &["datafusion"]);
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .nresamples(10_000)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_millis(200));
    targets = all_sets
}
criterion_main!(benches);
