//! A LIMIT on the GPU lets the scan below it skip files.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::compute_leaves;
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::parquet::file::statistics::Statistics;
use datafusion::physical_plan::collect;
use datafusion::prelude::ParquetReadOptions;
use datafusion_gpu_sort::CpuReason;
use tempfile::TempDir;

use crate::harness::{Session, batch};

const FILES: i64 = 12;
const FILE_ROWS: i64 = 50_000;
const ROWS: usize = (FILES * FILE_ROWS) as usize;

fn reading_in_order() -> Session {
    // A limited pool makes the sort find its threshold early.
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 30, 1.0);
    Session::with_runtime(runtime.build_arc().unwrap())
        .set("datafusion.execution.target_partitions", 1)
        .set("datafusion.optimizer.enable_sort_pushdown", false)
}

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
    let session = reading_in_order();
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

/// Registers a file `t` of these row groups, whose statistics have bounds and no count of nulls.
async fn without_null_counts(session: &Session, groups: Vec<Vec<Option<i64>>>) -> TempDir {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.parquet");
    let schema = batch([("k", Arc::new(Int64Array::new_null(0)) as ArrayRef)]).schema();
    let properties = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::Chunk);
    let writer = ArrowWriter::try_new(
        File::create(&path).unwrap(),
        schema.clone(),
        Some(properties.build()),
    );
    let (mut file, factory) = writer.unwrap().into_serialized_writer().unwrap();
    for (index, keys) in groups.into_iter().enumerate() {
        let known = || keys.iter().flatten().copied();
        let bounds = Statistics::int64(known().min(), known().max(), None, None, false);
        let mut column = factory.create_column_writers(index).unwrap().remove(0);
        let keys: ArrayRef = Arc::new(Int64Array::from(keys));
        column
            .write(&compute_leaves(schema.field(0), &keys).unwrap()[0])
            .unwrap();
        let mut chunk = column.close().unwrap();
        let metadata = chunk.close().metadata.clone().into_builder();
        chunk.close_mut().metadata = metadata.set_statistics(bounds).build().unwrap();
        let mut group = file.next_row_group().unwrap();
        chunk.append_to_row_group(&mut group).unwrap();
        group.close().unwrap();
    }
    file.close().unwrap();
    let (path, options) = (path.to_str().unwrap(), ParquetReadOptions::new());
    session
        .ctx
        .register_parquet("t", path, options)
        .await
        .unwrap();
    folder
}

#[tokio::test]
async fn a_null_that_no_statistic_counts_is_not_pruned() {
    let mut groups = Vec::from_iter(
        (0..FILES)
            .map(|group| Vec::from_iter((group * FILE_ROWS..(group + 1) * FILE_ROWS).map(Some))),
    );
    groups.last_mut().unwrap().push(None);
    for (mode, limit) in [("require", 10_001), ("auto", 1)] {
        let session = reading_in_order().set("gpu_sort.mode", mode);
        let _folder = without_null_counts(&session, groups.clone()).await;
        let answer = session
            .run(&format!(
                "SELECT k FROM t ORDER BY k NULLS FIRST LIMIT {limit}"
            ))
            .await;
        assert_eq!(answer.report.gpu_sorts, usize::from(mode == "require"));
        assert!(answer.column(0).is_null(0), "{mode}");
    }
}

#[tokio::test]
async fn a_modest_limit_goes_to_the_gpu_unless_the_files_are_in_order() {
    let (session, _folder) = clustered().await;
    let session = session.auto_from(100_000);
    let in_order = session.run("SELECT up FROM t ORDER BY up LIMIT 5000").await;
    assert_eq!(in_order.report.cpu_reasons, [CpuReason::ClusteredScan]);
    assert!(
        in_order.report.total("cpu_rows") < ROWS / 2,
        "{}",
        in_order.plan
    );
    let scattered = "SELECT up FROM t ORDER BY up % 1000, up LIMIT 5000";
    assert_eq!(session.agree(scattered).await.gpu_and_cpu_rows(), (ROWS, 0));
}

#[tokio::test]
async fn a_small_limit_prunes_by_the_keys_before_a_float() {
    let (session, _folder) = clustered().await;
    let session = session.set("gpu_sort.mode", "auto");
    for (order, prunes) in [("up", true), ("down DESC, real", true), ("real", false)] {
        let sql = format!("SELECT up, down, real FROM t ORDER BY {order} LIMIT 400");
        let plan = session
            .ctx
            .sql(&sql)
            .await
            .unwrap()
            .create_physical_plan()
            .await
            .unwrap();
        collect(plan.clone(), session.ctx.task_ctx()).await.unwrap();
        let mut scan = &plan;
        while let [child] = scan.children()[..] {
            scan = child;
        }
        let read = scan.metrics().unwrap().output_rows().unwrap();
        assert_eq!(read < ROWS / 4, prunes, "{order}: {read}");
    }
}
