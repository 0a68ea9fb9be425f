//! Sorts TPC-H's lineitem with and without the extension, and compares the answers and times.
//!
//! Usage: `cargo run --release --example lineitem [SCALE_FACTOR]`. The default, 1, is 6 million rows.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::{GpuSortExt, SortReport};
use rayon::prelude::*;
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The last two keys leave no ties, so that there is one right answer.
const QUERY: &str =
    "SELECT * FROM lineitem ORDER BY l_shipdate, l_partkey, l_orderkey, l_linenumber";

#[tokio::main]
async fn main() -> Result<()> {
    let scale = std::env::args().nth(1).map_or(Ok(1.0), |text| text.parse());
    let scale = scale.ok().filter(|scale| (0.001..=1000.0).contains(scale));
    let lineitem = generate(scale.ok_or("the scale factor is a number from 0.001 to 1000")?)?;

    let stock = SessionContext::new();
    let extended = SessionContext::new().with_gpu_sort();
    stock.register_table("lineitem", lineitem.clone())?;
    extended.register_table("lineitem", lineitem)?;
    // Use the GPU, if there is one, however small the table is.
    extended.sql("SET gpu_sort.min_rows = 0").await?;

    let (expected, stock_time, _) = run(&stock).await?;
    let (_, first_time, _) = run(&extended).await?;
    let (sorted, time, report) = run(&extended).await?;
    let schema = LineItemArrow::schema_ref();
    let sorted = concat_batches(&schema, &sorted)?;
    if sorted != concat_batches(&schema, &expected)? {
        return Err("the two answers differ".into());
    }

    println!("{QUERY}");
    println!("{} rows, the same from both", sorted.num_rows());
    println!("DataFusion:       {stock_time:.1?}");
    println!("with_gpu_sort():  {time:.1?} (the first time, with start-up: {first_time:.1?})");
    for device in report.devices {
        println!("Sorted on {device}");
    }
    for reason in report.fallback_reasons {
        println!("Sorted on the CPU: {reason}");
    }
    Ok(())
}

fn generate(scale: f64) -> Result<Arc<MemTable>> {
    let parts = rayon::current_num_threads() as i32;
    let partitions = (1..=parts)
        .into_par_iter()
        .map(|part| LineItemArrow::new(LineItemGenerator::new(scale, part, parts)).collect())
        .collect::<std::result::Result<_, _>>()?;
    Ok(Arc::new(MemTable::try_new(
        LineItemArrow::schema_ref(),
        partitions,
    )?))
}

async fn run(ctx: &SessionContext) -> Result<(Vec<RecordBatch>, Duration, SortReport)> {
    let start = Instant::now();
    let plan = ctx.sql(QUERY).await?.create_physical_plan().await?;
    let batches = collect(plan.clone(), ctx.task_ctx()).await?;
    Ok((batches, start.elapsed(), SortReport::of(plan.as_ref())))
}
