//! The Parquet writer under a memory limit.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array};
use datafusion::datasource::MemTable;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::col;

use crate::files::{Folder, integers, limited, metadata, read};
use crate::harness::{SORT, Session, batch, eventually, numbers};
use crate::write_failures::Unfinished;

const BY_ID: &str = "SELECT * FROM t ORDER BY id";
const PLAIN: &str = "OPTIONS (compression 'uncompressed', dictionary_enabled false)";

/// Registers `t`, in order of `id`, with a partition `p` and 1 kB a row. It needs no sort.
fn wide_table(session: Session, rows: i64, partitions: i64) -> Session {
    let payload: ArrayRef = Arc::new(BinaryArray::from_iter_values(vec![[7; 1000]; 500]));
    let batches = Vec::from_iter((0..rows / 500).map(|at| {
        let ids = at * 500..(at + 1) * 500;
        batch([
            (
                "id",
                Arc::new(Int64Array::from_iter_values(ids.clone())) as ArrayRef,
            ),
            (
                "p",
                Arc::new(Int64Array::from_iter_values(ids.map(|id| id % partitions))),
            ),
            ("payload", payload.clone()),
        ])
    }));
    let table = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
    let table = table.with_sort_order(vec![vec![col("id").sort(true, false)]]);
    session.ctx.register_table("t", Arc::new(table)).unwrap();
    session
}

fn rows_of_groups(folder: &Folder) -> Vec<i64> {
    let footer = metadata(&folder.files()[0]);
    footer
        .row_groups()
        .iter()
        .map(|group| group.num_rows())
        .collect()
}

#[tokio::test]
async fn row_groups_stay_large_under_a_small_pool() {
    let (session, folder) = (wide_table(limited(1 << 20), 60_000, 1), Folder::new());
    session.run(&folder.copy(BY_ID, "o.parquet", PLAIN)).await;
    session.until_nothing_is_held().await;
    let groups = rows_of_groups(&folder);
    assert!(groups.len() == 2 && groups[0] > 32_000, "{groups:?}");
    assert!(integers(&folder.rows(), "id").into_iter().eq(0..60_000));
}

#[tokio::test]
async fn with_no_disk_they_are_as_large_as_memory_allows() {
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 20, 1.0);
    let runtime = runtime
        .with_disk_manager_builder(no_disk)
        .build_arc()
        .unwrap();
    let (session, folder) = (
        wide_table(Session::with_runtime(runtime), 20_000, 1),
        Folder::new(),
    );
    session.run(&folder.copy(BY_ID, "o.parquet", PLAIN)).await;
    assert_eq!(rows_of_groups(&folder), [8192, 8192, 3616]);
}

#[tokio::test]
async fn each_partition_is_in_order_whatever_the_memory() {
    // Fewer partitions than there may be open files, and more.
    for (session, partitions, files) in [
        (Session::new(), 90, 90..91),
        (limited(1 << 20), 5, 5..6),
        (limited(1 << 20), 300, 301..3000),
    ] {
        let (session, folder) = (wide_table(session, 27_000, partitions), Folder::new());
        session
            .run(&folder.copy(BY_ID, "", &format!("PARTITIONED BY (p) {PLAIN}")))
            .await;
        assert!(
            files.contains(&folder.files().len()),
            "{}",
            folder.files().len()
        );
        let mut next = Vec::from_iter(0..partitions);
        for (file, directory) in folder.files().iter().zip(folder.directories()) {
            let next = &mut next[directory[2..].parse::<usize>().unwrap()];
            for id in integers(&read(file), "id") {
                assert_eq!(id, *next);
                *next += partitions;
            }
        }
        assert!(next.iter().all(|&next| next >= 27_000));
    }
}

#[tokio::test]
async fn footers_count_against_the_pool() {
    let session = Unfinished::table_in(limited(1 << 30), false).0;
    let (folder, pool) = (Folder::new(), session.ctx.runtime_env().memory_pool.clone());
    let copy = folder.copy(BY_ID, "o.parquet", "OPTIONS (max_row_group_size 10)");
    tokio::select! {
        _ = session.try_run(&copy) => panic!("the input has not ended"),
        () = eventually(|| (1 << 20..8 << 20).contains(&pool.reserved())) => {}
    }
}

#[tokio::test]
async fn small_writes_take_nothing_that_a_sort_needs() {
    // DataFusion's sort needs 10 MB before its first row.
    let session = limited(45 << 20)
        .set("gpu_sort.mode", "auto")
        .table(numbers(10));
    let (session, folder) = (
        session.set("datafusion.execution.target_partitions", 1),
        Folder::new(),
    );
    let copies = [0, 1, 2, 3].map(|n| folder.copy(SORT, &format!("{n}.parquet"), ""));
    futures::future::join_all(copies.iter().map(|copy| session.run(copy))).await;
    assert_eq!(folder.rows().num_rows(), 40);
}
