//! Runs SQL in DataFusion, with or without the extension.

use std::sync::LazyLock;
use std::time::Instant;

use arrow::array::RecordBatch;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_gpu_sort::device::DeviceSelector;
use datafusion_gpu_sort::engine::Gpu;
use datafusion_gpu_sort::{GpuSortExt, GpuSortOptions, Mode, SortReport};
use tokio::runtime::Runtime;

use crate::report::{Cell, beside_stock};
use crate::timing::Timed;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub type Run = Timed<SortReport>;

/// Starts the GPU, and says whether there is one.
pub fn open_card() -> bool {
    let gpu = RUNTIME.block_on(Gpu::open(&DeviceSelector::Auto));
    match &gpu {
        Ok(gpu) => println!("\nFrom here on the GPU is warm: {}", gpu.info().name),
        Err(error) => println!("\nOnly the sets that need no GPU will run: {error}"),
    }
    gpu.is_ok()
}

/// With the extension in this mode, or DataFusion alone.
pub fn session(mode: Option<Mode>) -> SessionContext {
    let Some(mode) = mode else {
        return SessionContext::new();
    };
    let mut options = GpuSortOptions::default();
    options.mode = mode;
    let config = SessionConfig::new().with_option_extension(options);
    SessionContext::new_with_config(config).with_gpu_sort()
}

/// From the SQL text to the whole answer. Freeing the answer is not in the time.
pub async fn execute(ctx: &SessionContext, sql: &str) -> (Run, Vec<RecordBatch>) {
    let start = Instant::now();
    let query = ctx.sql(sql).await.unwrap();
    let plan = query.create_physical_plan().await.unwrap();
    let answer = collect(plan.clone(), ctx.task_ctx()).await.unwrap();
    let (time, about) = (start.elapsed(), SortReport::of(plan.as_ref()));
    (Timed { time, about }, answer)
}

pub fn compare([stock, ours]: [Run; 2]) -> Vec<Cell> {
    beside_stock(stock.time, ours.time, ours.about.total("gpu_rows"))
}
