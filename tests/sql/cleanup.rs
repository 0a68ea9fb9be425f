//! Laziness, cancelling, and what a query leaves behind.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use crate::harness::{Session, eventually, numbers, one_batch};

/// A partition that gives one batch and then neither more nor its end.
#[derive(Debug)]
struct Stalled {
    batch: RecordBatch,
    /// Gains a permit when the batch has been taken and more is asked for.
    stalled: Arc<Semaphore>,
    /// Has a clone in each open stream.
    open: Arc<()>,
}

impl PartitionStream for Stalled {
    fn schema(&self) -> &SchemaRef {
        self.batch.schema_ref()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (stalled, open) = (self.stalled.clone(), self.open.clone());
        let never = stream::once(async move {
            let _open = open;
            stalled.add_permits(1);
            std::future::pending().await
        });
        let batches = stream::iter([Ok(self.batch.clone())]).chain(never);
        Box::pin(RecordBatchStreamAdapter::new(self.batch.schema(), batches))
    }
}

#[tokio::test]
async fn cancelling_during_the_input_frees_it_and_the_reservation() {
    for session in [Session::new(), Session::new().auto_from(usize::MAX)] {
        let session = session.set("datafusion.execution.target_partitions", 1);
        let source = Arc::new(Stalled {
            // More than the one chunk that the engine holds without a reservation.
            batch: one_batch(100_000),
            stalled: Arc::new(Semaphore::new(0)),
            open: Arc::default(),
        });
        let table = StreamingTable::try_new(source.schema().clone(), vec![source.clone()]);
        session
            .ctx
            .register_table("t", Arc::new(table.unwrap()))
            .unwrap();
        let pool = session.ctx.runtime_env().memory_pool.clone();

        let query = session.ctx.sql("SELECT * FROM t ORDER BY k").await.unwrap();
        let mut output = query.execute_stream().await.unwrap();
        tokio::task::yield_now().await;
        assert_eq!(
            source.stalled.available_permits(),
            0,
            "nothing is read before a poll"
        );
        tokio::select! {
            result = output.next() => panic!("the input has not ended: {result:?}"),
            _ = source.stalled.acquire() => assert!(pool.reserved() > 0),
        }
        drop(output);
        eventually(|| pool.reserved() == 0 && Arc::strong_count(&source.open) == 1).await;
    }
}

#[tokio::test]
async fn a_consumer_that_stops_early_frees_the_reservation() {
    let session = Session::new()
        .set("datafusion.execution.batch_size", 100)
        .table(numbers(5000));
    let pool = session.ctx.runtime_env().memory_pool.clone();
    for sql in [
        "SELECT * FROM t ORDER BY k",
        "SELECT rank() OVER (PARTITION BY g ORDER BY k) FROM t",
    ] {
        let query = session.ctx.sql(sql).await.unwrap();
        let mut output = query.execute_stream().await.unwrap();
        assert!(output.next().await.unwrap().unwrap().num_rows() > 0);
        drop(output);
        eventually(|| pool.reserved() == 0).await;
    }
}

#[cfg(feature = "parquet")]
#[tokio::test]
async fn a_partition_that_is_dropped_unread_does_not_hold_up_a_join_below() {
    let session = Session::new()
        .set("datafusion.optimizer.join_reordering", false)
        .set(
            "datafusion.optimizer.hash_join_single_partition_threshold",
            0,
        )
        .set(
            "datafusion.optimizer.hash_join_single_partition_threshold_rows",
            0,
        )
        .table(numbers(4000));
    // Only a scan of files takes the filter that all partitions of the lower join build together.
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    for file in 0..4 {
        let copy =
            format!("COPY (SELECT * FROM t WHERE id % 4 = {file}) TO '{path}/{file}.parquet'");
        session.run(&copy).await;
    }
    let files = session.ctx.register_parquet("f", path, Default::default());
    files.await.unwrap();

    // The upper join has one key, so all but one of its partitions never read the window.
    let sql = "SELECT w.id, n FROM (SELECT id % 1 + 7 AS id FROM t WHERE k = 3) one JOIN (
            SELECT a.id, rank() OVER (PARTITION BY a.id ORDER BY b.k) AS n
            FROM f a JOIN f b ON a.id = b.id
        ) w ON one.id = w.id";
    let answer = tokio::time::timeout(std::time::Duration::from_secs(120), session.on_gpu(sql));
    let answer = answer.await.expect("the query hangs");
    let plan = &answer.plan;
    assert!(plan.contains("partitions=preserved") && plan.contains("DynamicFilter"));
    assert!(
        (1..2000).contains(&answer.report.total("gpu_rows")),
        "{plan}"
    );
    session.check_rows(sql, &answer).await;
}
