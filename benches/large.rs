//! Times sorts that are too large to keep: the input is streamed, and the output is checked (its
//! order, and a checksum of its rows) and dropped.
//!
//! `cargo bench --bench large -- [NAME...]` runs the cases whose names contain one of the words.
//! `BENCH_SCALE=0.001` shrinks the rows and the limits. The set `large` of `benches/peers` has the
//! other engines.

mod resident;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_gpu_sort::engine::Gpu;
use datafusion_gpu_sort::{GpuSortExt, GpuSortOptions, SortReport};
use futures::{StreamExt, TryStreamExt, stream};

// As in the shell.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RUNS: usize = 2;
const PARTITIONS: usize = 16;
const BATCH_ROWS: usize = 8192;
const GIB: f64 = (1u64 << 30) as f64;

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    rows: f64,
    /// An i64 key and payload, or else one i32 column.
    pairs: bool,
    device_limit: Option<f64>,
    pool: Option<f64>,
    limit: Option<f64>,
}

const BILLION: Case = Case {
    name: "1B_unlimited",
    rows: 1e9,
    pairs: true,
    device_limit: None,
    pool: None,
    limit: None,
};
// The cases with a pool come first, while the allocator has kept little from earlier ones.
const CASES: [Case; 7] = [
    Case {
        name: "limit_1M_of_100M_pool_256M",
        rows: 1e8,
        pool: Some(GIB / 4.0),
        limit: Some(1e6),
        ..BILLION
    },
    Case {
        name: "1B_pool_4G",
        pool: Some(4.0 * GIB),
        ..BILLION
    },
    Case {
        name: "1B_device_2G_pool_4G",
        device_limit: Some(2.0 * GIB),
        pool: Some(4.0 * GIB),
        ..BILLION
    },
    Case {
        name: "100M_unlimited",
        rows: 1e8,
        ..BILLION
    },
    BILLION,
    Case {
        name: "1B_device_2G",
        device_limit: Some(2.0 * GIB),
        ..BILLION
    },
    Case {
        name: "i32_past_2^32_rows",
        rows: 4.4e9,
        pairs: false,
        ..BILLION
    },
];

/// A bijection, so that keys look random and the row that a key belongs to is known.
fn scramble(value: i64) -> i64 {
    let mixed = (value as u64 ^ value as u64 >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) as i64
}

fn generate(rows: std::ops::Range<usize>, pairs: bool) -> RecordBatch {
    let rows = rows.start as i64..rows.end as i64;
    let columns: Vec<(_, ArrayRef)> = if pairs {
        let keys = Int64Array::from_iter_values(rows.clone().map(scramble));
        vec![
            ("k", Arc::new(keys)),
            ("v", Arc::new(Int64Array::from_iter_values(rows))),
        ]
    } else {
        vec![(
            "k",
            Arc::new(Int32Array::from_iter_values(
                rows.map(|row| (scramble(row) >> 32) as i32),
            )),
        )]
    };
    RecordBatch::try_from_iter(columns).unwrap()
}

fn widened(batch: &RecordBatch, column: usize) -> Int64Array {
    cast(batch.column(column), &DataType::Int64)
        .unwrap()
        .as_primitive::<Int64Type>()
        .clone()
}

/// It does not depend on the order of the rows, and changes if a payload leaves its key.
fn checksum(batch: &RecordBatch) -> u64 {
    let (keys, payloads) = (widened(batch, 0), widened(batch, batch.num_columns() - 1));
    let rows = keys.values().iter().zip(payloads.values());
    rows.fold(0u64, |sum, (key, payload)| {
        sum.wrapping_add(key.wrapping_mul(payload | 1).rotate_left(21) as u64)
    })
}

#[derive(Debug)]
struct Generator {
    schema: SchemaRef,
    partition: usize,
    rows: usize,
    checksum: Arc<AtomicU64>,
}

impl PartitionStream for Generator {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (rows, pairs, sum) = (
            self.rows,
            self.schema.fields().len() == 2,
            self.checksum.clone(),
        );
        let starts = (self.partition * BATCH_ROWS..rows).step_by(PARTITIONS * BATCH_ROWS);
        let batches = stream::iter(starts).map(move |start| {
            let batch = generate(start..rows.min(start + BATCH_ROWS), pairs);
            sum.fetch_add(checksum(&batch), Relaxed);
            Ok(batch)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// The rows and the checksum of a stream that must be in order. Other tasks read the values.
async fn check(sorted: SendableRecordBatchStream) -> (usize, u64) {
    let summarise = |batches: Vec<RecordBatch>| {
        let summary = |batch: &RecordBatch| {
            let keys = widened(batch, 0);
            assert!(keys.values().is_sorted());
            (
                keys.value(0),
                keys.value(keys.len() - 1),
                keys.len(),
                checksum(batch),
            )
        };
        batches.iter().map(summary).collect::<Vec<_>>()
    };
    let groups = sorted
        .try_chunks(64)
        .map(|batches| tokio::spawn(async move { summarise(batches.unwrap()) }));
    let summaries = groups
        .buffered(PARTITIONS)
        .flat_map(|group| stream::iter(group.unwrap()));
    let add = async |(previous, rows, sum): (i64, usize, u64),
                     (first, last, more_rows, more_sum)| {
        assert!(previous <= first);
        (last, rows + more_rows, sum.wrapping_add(more_sum))
    };
    let (_, rows, sum) = summaries.fold((i64::MIN, 0, 0), add).await;
    (rows, sum)
}

async fn run(case: Case, scale: f64) {
    let scaled = |amount: f64| (amount * scale) as usize;
    let (rows, limit) = (scaled(case.rows), case.limit.map(scaled));
    let mut options = GpuSortOptions::default();
    options.device_memory_limit = case.device_limit.map(scaled);
    let gpu = Gpu::open(&options.device).await.unwrap();
    let runtime = case
        .pool
        .into_iter()
        .fold(RuntimeEnvBuilder::new(), |runtime, pool| {
            runtime.with_memory_limit(scaled(pool), 1.0)
        });
    let config = SessionConfig::new().with_option_extension(options);
    let ctx =
        SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap()).with_gpu_sort();

    let (schema, sent) = (
        generate(0..0, case.pairs).schema(),
        Arc::new(AtomicU64::new(0)),
    );
    let generator = |partition| {
        Arc::new(Generator {
            schema: schema.clone(),
            partition,
            rows,
            checksum: sent.clone(),
        }) as _
    };
    let table = StreamingTable::try_new(schema.clone(), (0..PARTITIONS).map(generator).collect());
    ctx.register_table("t", Arc::new(table.unwrap())).unwrap();

    let watch = resident::Watch::start();
    let start = Instant::now();
    let query = ctx.sql("SELECT * FROM t ORDER BY k").await.unwrap();
    let query = if limit.is_some() {
        query.limit(0, limit).unwrap()
    } else {
        query
    };
    let plan = query.create_physical_plan().await.unwrap();
    let (received, sum) = check(execute_stream(plan.clone(), ctx.task_ctx()).unwrap()).await;
    let elapsed = start.elapsed();

    let report = SortReport::of(plan.as_ref());
    assert_eq!(
        report.total("gpu_rows"),
        rows,
        "{:?}",
        report.fallback_reasons
    );
    assert_eq!(received, limit.unwrap_or(rows));
    assert!(limit.is_some() || sum == sent.load(Relaxed));
    println!(
        "{} on a warm {}: {elapsed:.2?}, {:.2} ns a row. Peak MiB: device {}, resident {}. Spilled {} MiB. Upload {} ms, sort {} ms, download {} ms",
        case.name,
        gpu.info().name,
        elapsed.as_secs_f64() * 1e9 / rows as f64,
        report.total("peak_device_bytes") >> 20,
        watch.peak() >> 20,
        report.metrics.spilled_bytes().unwrap_or(0) >> 20,
        report.total("upload_time") / 1_000_000,
        report.total("sort_time") / 1_000_000,
        report.total("download_time") / 1_000_000,
    );
}

#[tokio::main]
async fn main() {
    let scale = std::env::var("BENCH_SCALE").map_or(1.0, |scale| scale.parse().unwrap());
    let words: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    for case in CASES
        .into_iter()
        .filter(|case| words.is_empty() || words.iter().any(|word| case.name.contains(word)))
    {
        for _ in 0..RUNS {
            run(case, scale).await;
        }
    }
}
