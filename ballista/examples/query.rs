//! Sorts on a cluster with Ballista's own client, and shows where the rows were sorted.

use ballista::prelude::SessionContextExt;
use datafusion::error::Result;
use datafusion::prelude::{ParquetReadOptions, SessionContext};

#[tokio::main]
async fn main() -> Result<()> {
    let scheduler = std::env::args().nth(1);
    let scheduler = scheduler.as_deref().unwrap_or("df://127.0.0.1:50050");

    // The executors read this file, so they must share this machine's file system.
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("numbers.parquet").display().to_string();
    let numbers = "SELECT value * 7919 % 300007 AS k, value AS v FROM range(300000)";
    let numbers = SessionContext::new().sql(numbers).await?;
    numbers
        .write_parquet(&file, Default::default(), None)
        .await?;

    let ctx = SessionContext::remote(scheduler).await?;
    ctx.register_parquet("numbers", &file, ParquetReadOptions::default())
        .await?;
    let explained = ctx
        .sql("EXPLAIN ANALYZE SELECT * FROM numbers ORDER BY k")
        .await?;
    explained.show().await
}
