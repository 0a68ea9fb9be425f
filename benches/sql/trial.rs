//! One case in one DataFusion session, with or without the extension.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::SortReport;
use datafusion_gpu_sort::engine::used_bytes;

use crate::cases::Case;
use crate::resident::Watch;
use crate::verify::verify;

const MIB: usize = 1 << 20;

pub struct Trial {
    ctx: SessionContext,
    sql: String,
    runs: Vec<(Duration, SortReport)>,
}

impl Trial {
    pub fn new(ctx: SessionContext, case: &Case, input: &[RecordBatch]) -> Self {
        let partitions = case.table.partitions();
        let dealt = |first| {
            input
                .iter()
                .skip(first)
                .step_by(partitions)
                .cloned()
                .collect()
        };
        let table = MemTable::try_new(
            input[0].schema(),
            (0..partitions.min(input.len())).map(dealt).collect(),
        );
        ctx.register_table("t", Arc::new(table.unwrap())).unwrap();
        Self {
            ctx,
            sql: case.sql(),
            runs: vec![],
        }
    }

    async fn run(&self) -> (Vec<RecordBatch>, Duration, SortReport) {
        let start = Instant::now();
        let query = self.ctx.sql(&self.sql).await.unwrap();
        let plan = query.create_physical_plan().await.unwrap();
        let output = collect(plan.clone(), self.ctx.task_ctx()).await.unwrap();
        (output, start.elapsed(), SortReport::of(plan.as_ref()))
    }

    /// An untimed run, which checks the answer and measures memory.
    pub async fn check(&self, case: &Case, input: &[RecordBatch]) {
        let watch = Watch::start();
        let before = watch.peak();
        let (output, _, report) = self.run().await;
        let growth = watch.peak().saturating_sub(before);

        let rows: usize = input.iter().map(RecordBatch::num_rows).sum();
        let schema = input[0].schema();
        let read: Vec<_> = case
            .columns_read(&schema)
            .iter()
            .map(|name| schema.index_of(name).unwrap())
            .collect();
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
    }

    pub async fn time(&mut self, iterations: u64) -> Duration {
        let mut total = Duration::ZERO;
        for _ in 0..iterations {
            let (_, elapsed, report) = self.run().await;
            self.runs.push((elapsed, report));
            total += elapsed;
        }
        total
    }

    /// The best of three runs, of more if they are quick, or one run if it takes over 2 seconds.
    pub async fn time_briefly(mut self) -> Duration {
        let mut spent = self.time(1).await;
        if spent < Duration::from_secs(2) {
            while self.runs.len() < 3 || spent < Duration::from_millis(200) {
                spent += self.time(1).await;
            }
        }
        self.best().0
    }

    pub fn best(self) -> (Duration, SortReport) {
        self.runs
            .into_iter()
            .min_by_key(|(elapsed, _)| *elapsed)
            .unwrap()
    }
}
