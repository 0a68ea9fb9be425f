//! Times the headline set through SQL, from a table in memory to the whole answer in memory.
//!
//! `cargo bench --bench sql -- gpu/` times the extension, and `datafusion/` stock DataFusion. With
//! `--test` each case is timed once, which suits the slow ones. `BENCH_SCALE=0.01` shrinks the
//! tables. `peers.py` times Polars and DuckDB.

mod headline;
mod resident;

use std::env;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use datafusion::datasource::MemTable;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::device::DeviceSelector;
use datafusion_gpu_sort::engine::{Gpu, used_bytes};
use datafusion_gpu_sort::{GpuSortExt, SortReport};
use headline::{Case, Table};
use tokio::runtime::Runtime;

const PARTITIONS: usize = 16;
const MIB: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Gpu,
    DataFusion,
}

/// A session with one case's table, and the times of its runs.
struct Trial {
    ctx: SessionContext,
    sql: String,
    runs: Vec<(Duration, SortReport)>,
}

impl Trial {
    async fn new(engine: Engine, case: &Case, input: &[RecordBatch]) -> Self {
        let ctx = match engine {
            Engine::Gpu => SessionContext::new().with_gpu_sort(),
            Engine::DataFusion => SessionContext::new(),
        };
        let dealt = |first| {
            input
                .iter()
                .skip(first)
                .step_by(PARTITIONS)
                .cloned()
                .collect()
        };
        let table = MemTable::try_new(input[0].schema(), (0..PARTITIONS).map(dealt).collect());
        ctx.register_table("t", Arc::new(table.unwrap())).unwrap();
        let trial = Self {
            ctx,
            sql: case.sql(),
            runs: vec![],
        };
        if engine == Engine::Gpu {
            trial.check(case, input).await;
        }
        trial
    }

    async fn run(&self) -> (Vec<RecordBatch>, Duration, SortReport) {
        let start = Instant::now();
        let query = self.ctx.sql(&self.sql).await.unwrap();
        let plan = query.create_physical_plan().await.unwrap();
        let output = collect(plan.clone(), self.ctx.task_ctx()).await.unwrap();
        let elapsed = start.elapsed();
        let report = SortReport::of(plan.as_ref());
        assert!(
            report.fallback_reasons.is_empty(),
            "{:?}",
            report.fallback_reasons
        );
        (output, elapsed, report)
    }

    /// An untimed run, which starts the device, checks the answer and measures memory.
    async fn check(&self, case: &Case, input: &[RecordBatch]) {
        let gpu = Gpu::open(&DeviceSelector::default()).await.unwrap();
        let watch = resident::Watch::start();
        let before = watch.peak();
        let (output, _, report) = self.run().await;
        let growth = watch.peak() - before;

        let rows: usize = input.iter().map(RecordBatch::num_rows).sum();
        assert_eq!(report.total("gpu_rows"), rows);
        let schema = input[0].schema();
        let names = case.columns_read(&schema);
        let read: Vec<_> = names
            .iter()
            .map(|name| schema.index_of(name).unwrap())
            .collect();
        let input_bytes: usize = input
            .iter()
            .map(|b| used_bytes(&b.project(&read).unwrap()))
            .sum();
        let output_bytes: usize = output.iter().map(used_bytes).sum();
        headline::verify(case, input, output);
        println!(
            "{}: verified on {}. Device peak {} MiB (3x input + 8 B/row: {}). \
             Host growth {} MiB (output + 512: {})",
            case.name,
            gpu.info().name,
            report.total("peak_device_bytes") / MIB,
            (3 * input_bytes + 8 * rows) / MIB,
            growth / MIB,
            output_bytes / MIB + 512,
        );
    }

    async fn time(&mut self, iterations: u64) -> Duration {
        let mut total = Duration::ZERO;
        for _ in 0..iterations {
            let (_, elapsed, report) = self.run().await;
            self.runs.push((elapsed, report));
            total += elapsed;
        }
        total
    }

    fn print_best(mut self, engine: Engine, name: &str) {
        self.runs.sort_by_key(|(elapsed, _)| *elapsed);
        let ((best, report), (median, _)) = (&self.runs[0], &self.runs[self.runs.len() / 2]);
        print!(
            "{name}: best {best:.1?}, median {median:.1?} of {}",
            self.runs.len()
        );
        if engine == Engine::Gpu {
            let time = |name| Duration::from_nanos(report.total(name) as u64);
            print!(
                ". Upload {:.1?} ({} MiB), sort {:.1?}, download {:.1?} ({} MiB)",
                time("upload_time"),
                report.total("upload_bytes") / MIB,
                time("sort_time"),
                time("download_time"),
                report.total("download_bytes") / MIB,
            );
        }
        println!();
    }
}

fn headline_set(criterion: &mut Criterion) {
    let scale = env::var("BENCH_SCALE").map_or(1.0, |scale| scale.parse().unwrap());
    let runtime = Runtime::new().unwrap();
    let mut generated: Option<(Table, Vec<RecordBatch>)> = None;
    for case in headline::cases() {
        for (engine, prefix) in [(Engine::Gpu, "gpu"), (Engine::DataFusion, "datafusion")] {
            let mut group = criterion.benchmark_group(prefix);
            let mut trial = None;
            // Criterion calls this only for the cases that its filter selects.
            group
                .sampling_mode(SamplingMode::Flat)
                .bench_function(case.name, |bencher| {
                    generated.take_if(|(table, _)| *table != case.table);
                    let (_, input) =
                        generated.get_or_insert_with(|| (case.table, case.table.generate(scale)));
                    let trial = trial
                        .get_or_insert_with(|| runtime.block_on(Trial::new(engine, &case, input)));
                    bencher.iter_custom(|iterations| runtime.block_on(trial.time(iterations)));
                });
            if let Some(trial) = trial {
                trial.print_best(engine, &format!("{prefix}/{}", case.name));
            }
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .nresamples(10_000)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_millis(200));
    targets = headline_set
}
criterion_main!(benches);
