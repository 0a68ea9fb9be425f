//! A user's program, which `install` builds outside the checkout.

use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use datafusion_gpu_sort::{GpuSortExt, SortReport};

#[tokio::main]
async fn main() -> datafusion::error::Result<()> {
    let ctx = SessionContext::new().with_gpu_sort();
    ctx.sql("SET gpu_sort.mode = 'require'").await?;
    let query = "SELECT * FROM (VALUES (2), (3), (1)) AS t(k) ORDER BY k";
    let plan = ctx.sql(query).await?.create_physical_plan().await?;
    let sorted = collect(plan.clone(), ctx.task_ctx()).await?;

    let expected = ["+---+", "| k |", "+---+", "| 1 |", "| 2 |", "| 3 |", "+---+"];
    datafusion::assert_batches_eq!(expected, &sorted);
    assert_eq!(SortReport::of(plan.as_ref()).total("gpu_rows"), 3);
    println!("sorted on the GPU");
    Ok(())
}
