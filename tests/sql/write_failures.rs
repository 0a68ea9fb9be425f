//! Writes that fail, are cancelled, or replace what was there.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::exec_err;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, stream};

use crate::files::{Folder, ROWS_IN_A_FILE, expected, read, write};
use crate::harness::{SORT, Session, eventually, numbers, one_batch};

/// Rows in order of `id`, which never reach their end.
#[derive(Debug)]
pub struct Unfinished {
    rows: RecordBatch,
    /// With an error, or else by stalling.
    fails: bool,
    batches_read: Arc<AtomicUsize>,
}

impl Unfinished {
    /// A session that has them as `t`.
    fn session(fails: bool) -> (Session, Arc<AtomicUsize>) {
        Self::table_in(Session::new().set(ROWS_IN_A_FILE, 2000), fails)
    }

    pub fn table_in(session: Session, fails: bool) -> (Session, Arc<AtomicUsize>) {
        let rows = one_batch(20_000);
        let order = arrow::compute::sort_to_indices(&rows["id"], None, None).unwrap();
        let rows = arrow::compute::take_record_batch(&rows, &order).unwrap();
        let (schema, batches_read) = (rows.schema(), Arc::<AtomicUsize>::default());
        let source = Arc::new(Self {
            rows,
            fails,
            batches_read: batches_read.clone(),
        });
        let table = StreamingTable::try_new(schema, vec![source]).unwrap();
        let id = datafusion::prelude::col("id").sort(true, false);
        let table = Arc::new(table.with_sort_order(vec![id]));
        session.ctx.register_table("t", table).unwrap();
        let parts = "datafusion.execution.objectstore_writer_buffer_size";
        (session.set(parts, 4096), batches_read)
    }
}

impl PartitionStream for Unfinished {
    fn schema(&self) -> &SchemaRef {
        self.rows.schema_ref()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (rows, read) = (self.rows.clone(), self.batches_read.clone());
        let batches = stream::iter(0..40).map(move |at| {
            read.fetch_add(1, Ordering::Relaxed);
            Ok(rows.slice(at * 500, 500))
        });
        let end = match self.fails {
            true => stream::iter([exec_err!("the source broke")]).boxed(),
            false => stream::pending().boxed(),
        };
        let batches = RecordBatchStreamAdapter::new(self.rows.schema(), batches.chain(end));
        Box::pin(batches)
    }
}

const BY_ID: &str = "SELECT * FROM t ORDER BY id";
const SMALL_GROUPS: &str = "OPTIONS (max_row_group_size 500)";

#[tokio::test]
async fn a_failed_write_leaves_only_what_was_there() {
    for (name, clauses) in [
        ("old.parquet", SMALL_GROUPS),
        ("", SMALL_GROUPS),
        ("", "PARTITIONED BY (g) OPTIONS (max_row_group_size 100)"),
    ] {
        let ((session, _), folder) = (Unfinished::session(true), Folder::new());
        let old = folder.path("old.parquet");
        fs::write(&old, "old").unwrap();
        let error = session.error(&folder.copy(BY_ID, name, clauses)).await;
        assert!(error.contains("the source broke"), "{error}");
        assert_eq!(fs::read(&old).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
        assert_eq!(session.ctx.runtime_env().memory_pool.reserved(), 0);
    }
}

#[tokio::test]
async fn a_cancelled_write_never_shows_a_file_and_removes_its_own() {
    for name in ["out.parquet", "out/"] {
        let ((session, read), folder) = (Unfinished::session(false), Folder::new());
        let copy = folder.copy(BY_ID, name, SMALL_GROUPS);
        let begun = || read.load(Ordering::Relaxed) == 40 && !folder.files().is_empty();
        tokio::select! {
            _ = session.try_run(&copy) => panic!("the input has not ended"),
            () = eventually(begun) => {
                assert!(folder.files().iter().all(|file| file.extension() != Some("parquet".as_ref())));
            }
        }
        let pool = session.ctx.runtime_env().memory_pool.clone();
        eventually(|| folder.files().is_empty() && pool.reserved() == 0).await;
    }
}

#[tokio::test]
async fn a_table_has_no_row_of_an_unfinished_write() {
    let ((session, _), folder) = (Unfinished::session(false), Folder::new());
    let table = format!(
        "CREATE EXTERNAL TABLE back (id BIGINT) STORED AS PARQUET LOCATION '{}'",
        folder.path("").display()
    );
    let is_whole = |file: &PathBuf| fs::read(file).is_ok_and(|bytes| bytes.ends_with(b"PAR1"));
    let read_back = async {
        eventually(|| folder.files().iter().filter(|file| is_whole(file)).count() > 3).await;
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 0);
        let reader = Session::new();
        reader.run(&table).await;
        expected(&reader, "SELECT id FROM back").await.num_rows()
    };
    let copy = folder.copy(BY_ID, "", SMALL_GROUPS);
    tokio::select! {
        _ = session.try_run(&copy) => panic!("the input has not ended"),
        rows = read_back => assert_eq!(rows, 0),
    }
    eventually(|| folder.files().is_empty()).await;
}

#[tokio::test]
async fn row_groups_of_no_rows_are_refused() {
    let (session, folder) = (Session::new().table(numbers(10)), Folder::new());
    let copy = folder.copy(SORT, "out.parquet", "OPTIONS (max_row_group_size 0)");
    assert!(session.error(&copy).await.contains("must be at least 1"));
}

#[tokio::test]
async fn a_destination_that_cannot_be_written_stops_the_input() {
    let ((session, read), folder) = (Unfinished::session(false), Folder::new());
    fs::write(folder.path("taken"), "").unwrap();
    let copy = folder.copy(BY_ID, "taken/out.parquet", SMALL_GROUPS);
    let error = session.error(&copy).await;
    assert!(error.contains("taken"), "{error}");
    assert!(read.load(Ordering::Relaxed) < 40);
}

#[tokio::test]
async fn a_serial_write_keeps_its_ranges_and_completes_no_file_after_an_error() {
    let serial = "OPTIONS (allow_single_file_parallelism false)";
    let session = Session::new()
        .set(ROWS_IN_A_FILE, 400)
        .set("datafusion.execution.batch_size", 100)
        .table(numbers(1000));
    let folder = Folder::new();
    write(&session, &folder.copy(SORT, "out/", serial)).await;
    assert_eq!(folder.files().len(), 3);
    assert_eq!(folder.rows(), expected(&session, SORT).await);

    let ((session, _), folder) = (Unfinished::session(true), Folder::new());
    let copy = folder.copy(BY_ID, "out.parquet", serial);
    assert!(session.error(&copy).await.contains("the source broke"));
    assert!(!folder.path("out.parquet").exists());
}

#[tokio::test]
async fn a_replaced_file_keeps_its_mode_and_its_link() {
    let (session, folder) = (Session::new().table(numbers(10)), Folder::new());
    for format in ["PARQUET", "CSV"] {
        let (file, link) = (folder.path("file"), folder.path(&format!("link.{format}")));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        symlink(&file, &link).unwrap();
        let copy = format!("COPY ({SORT}) TO '{}' STORED AS {format}", link.display());
        session.on_gpu(&copy).await;
        assert!(link.is_symlink() && fs::read(&file).unwrap() != b"old");
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_directory_appears_whole() {
    let (session, folder) = (Session::new().table(numbers(600)), Folder::new());
    let out = folder.path("out");
    let watcher = std::thread::spawn(move || {
        let started = std::time::Instant::now();
        while !out.exists() && started.elapsed().as_secs() < 120 {
            std::thread::yield_now();
        }
        fs::read_dir(out).unwrap().count()
    });
    write(&session, &folder.copy(SORT, "out/", "PARTITIONED BY (id)")).await;
    assert_eq!(watcher.join().unwrap(), 600);
}

#[tokio::test]
async fn a_partition_may_be_a_link_to_another_file_system() {
    let (session, folder) = (Session::new().table(numbers(10)), Folder::new());
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let device = |path: PathBuf| path.metadata().unwrap().dev();
    assert_ne!(device(elsewhere.path().into()), device(folder.path("")));
    symlink(&elsewhere, folder.path("p=1")).unwrap();
    let query = "SELECT id % 2 AS p, id % 3 AS q, k FROM t ORDER BY k";
    write(&session, &folder.copy(query, "", "PARTITIONED BY (p, q)")).await;
    let rows = folder
        .files()
        .into_iter()
        .map(|file| read(&file).num_rows());
    assert_eq!(rows.sum::<usize>(), 10);
    assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 3);
}
