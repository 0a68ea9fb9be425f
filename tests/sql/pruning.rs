//! A LIMIT on the GPU lets the scan below it skip files.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::prelude::ParquetReadOptions;
use tempfile::TempDir;

use crate::harness::{Session, batch};

const FILES: i64 = 12;
const FILE_ROWS: i64 = 50_000;
const ROWS: usize = (FILES * FILE_ROWS) as usize;

/// A table `t` in whose files `up` and `real` rise and `down` falls. Only the last has nulls.
async fn clustered() -> (Session, TempDir) {
    let folder = TempDir::new().unwrap();
    for file in 0..FILES {
        let ids = file * FILE_ROWS..(file + 1) * FILE_ROWS;
        let known = |id: i64| (id % 1000 > 0 || file < FILES - 1).then_some(id);
        let integers = |sign| Int64Array::from_iter(ids.clone().map(|id| Some(sign * known(id)?)));
        let reals = ids
            .clone()
            .map(|id| known(id).map_or(-f64::NAN, |id| id as f64));
        let rows = batch([
            ("up", Arc::new(integers(1)) as ArrayRef),
            ("down", Arc::new(integers(-1))),
            ("real", Arc::new(Float64Array::from_iter_values(reals))),
        ]);
        let file = File::create(folder.path().join(format!("{file:02}.parquet"))).unwrap();
        let mut writer = ArrowWriter::try_new(file, rows.schema(), None).unwrap();
        writer.write(&rows).unwrap();
        writer.close().unwrap();
    }
    // A limited pool makes the sort find its threshold early.
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 30, 1.0);
    let session = Session::with_runtime(runtime.build_arc().unwrap())
        .set("datafusion.execution.target_partitions", 1)
        .set("datafusion.optimizer.enable_sort_pushdown", false);
    let (path, options) = (folder.path().to_str().unwrap(), ParquetReadOptions::new());
    session
        .ctx
        .register_parquet("t", path, options)
        .await
        .unwrap();
    (session, folder)
}

#[tokio::test]
async fn files_past_the_limit_are_not_read() {
    let (session, _folder) = clustered().await;
    for order in ["up", "up NULLS FIRST", "down DESC", "down DESC NULLS LAST"] {
        let sql = format!("SELECT up, down FROM t ORDER BY {order} LIMIT 20000");
        let answer = session.on_gpu(&sql).await;
        assert_eq!(
            answer.column(0).as_ref(),
            session.stock(&sql).await.column(0).as_ref(),
            "{order}"
        );
        assert!(answer.report.total("gpu_rows") < ROWS * 3 / 4, "{order}");
    }
}

#[tokio::test]
async fn floats_prune_nothing_since_statistics_leave_out_nan() {
    let (session, _folder) = clustered().await;
    let answer = session
        .on_gpu("SELECT real, up FROM t ORDER BY real LIMIT 20000")
        .await;
    assert_eq!(answer.report.total("gpu_rows"), ROWS);
    assert_eq!(answer.column(1).null_count(), FILE_ROWS as usize / 1000);
}
