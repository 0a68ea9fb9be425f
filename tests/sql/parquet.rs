//! Sorted rows, written to Parquet.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{AsArray, RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::exec_err;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt, stream};
use tempfile::TempDir;

use crate::harness::{SORT, Session, eventually, numbers, one_batch};

const ROWS_IN_A_FILE: &str = "datafusion.execution.soft_max_rows_per_output_file";

/// A directory to write in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn copy(&self, query: &str, name: &str, clauses: &str) -> String {
        let path = self.path(name);
        let path = path.display();
        format!("COPY ({query}) TO '{path}' STORED AS PARQUET {clauses}")
    }

    /// Every file, hidden or not, in order of its path.
    fn files(&self) -> Vec<PathBuf> {
        let (mut files, mut pending) = (vec![], vec![self.path("")]);
        while let Some(path) = pending.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => files.push(path),
            }
        }
        files.sort();
        files
    }

    /// The directory of each file.
    fn directories(&self) -> Vec<String> {
        let relative = |file: &PathBuf| {
            let directory = file.parent().unwrap().strip_prefix(self.0.path());
            directory.unwrap().display().to_string()
        };
        self.files().iter().map(relative).collect()
    }

    /// The rows of all the files, one after another.
    fn rows(&self) -> RecordBatch {
        let files: Vec<_> = self.files().iter().map(|file| read(file)).collect();
        concat_batches(&files[0].schema(), &files).unwrap()
    }
}

fn open(file: &Path) -> ParquetRecordBatchReaderBuilder<File> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(file).unwrap()).unwrap()
}

fn read(file: &Path) -> RecordBatch {
    let reader = open(file).build().unwrap();
    let schema = reader.schema();
    concat_batches(&schema, &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

fn metadata(file: &Path) -> Arc<ParquetMetaData> {
    open(file).metadata().clone()
}

/// The leaf, whether it descends, and whether nulls come first.
fn sorting(file: &Path) -> Vec<(i32, bool, bool)> {
    let metadata = metadata(file);
    let columns = metadata.row_group(0).sorting_columns();
    let columns = columns.into_iter().flatten();
    columns
        .map(|key| (key.column_idx, key.descending, key.nulls_first))
        .collect()
}

fn integers(rows: &RecordBatch, column: &str) -> Vec<i64> {
    rows[column].as_primitive::<Int64Type>().values().to_vec()
}

async fn expected(session: &Session, query: &str) -> RecordBatch {
    let answer = session.stock(query).await;
    concat_batches(&answer.schema, &answer.batches).unwrap()
}

/// Runs a write, and proves that the GPU sorted and that our sink wrote.
async fn write(session: &Session, sql: &str) {
    let plan = session.on_gpu(sql).await.plan;
    assert!(plan.contains("SortedParquetSink"), "{plan}");
}

fn limited(bytes: usize) -> Session {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0);
    Session::with_runtime(runtime.build_arc().unwrap())
}

#[tokio::test]
async fn a_file_is_what_datafusion_would_write() {
    let query =
        "SELECT k, id, nullif(g, 3) AS n, arrow_cast(repeat('x', g) || id, 'Utf8View') AS v,
        arrow_cast(repeat('é', 40) || k, 'Utf8View') AS cut, arrow_cast(repeat('ab', k % 9), 'Utf8View') AS few,
        arrow_cast(nullif('n' || g, 'n3'), 'Utf8View') AS holes, arrow_cast('same', 'Utf8View') AS required,
        arrow_cast('g' || g, 'Dictionary(Int32, Utf8)') AS d, id::DECIMAL(15, 2) AS m,
        named_struct('a', g, 'b', make_array(k, id)) AS s FROM t ORDER BY k DESC, id";
    let session = Session::new()
        .table(numbers(5000))
        .set("datafusion.execution.batch_size", 700);
    for options in [
        "compression 'snappy'",
        "data_page_row_count_limit 300, write_batch_size 100, dictionary_page_size_limit 2000",
        "statistics_truncate_length 5, column_index_truncate_length 3, 'statistics_enabled::few' 'chunk'",
        "compression 'uncompressed', max_row_group_size 1200, dictionary_enabled false",
        "writer_version '2.0', 'compression::v' 'gzip(4)', 'bloom_filter_enabled::id' true",
        "skip_arrow_metadata true, 'metadata::owner' 'us', 'format.encoding::s.a' 'delta_binary_packed',
            statistics_enabled 'none', data_page_row_count_limit 1024",
    ] {
        let (folder, options) = (Folder::new(), format!("OPTIONS ({options})"));
        write(&session, &folder.copy(query, "ours.parquet", &options)).await;
        let stock = folder.copy(query, "stock.parquet", &options);
        assert!(!session.stock(&stock).await.plan.contains("SortedParquet"));

        let [ours, stock] = ["ours.parquet", "stock.parquet"].map(|name| folder.path(name));
        assert_eq!(read(&ours), read(&stock));
        let same = fs::read(ours).unwrap() == fs::read(stock).unwrap();
        assert!(same, "{options}");
    }
}

#[tokio::test]
async fn only_values_that_seldom_repeat_get_no_dictionary() {
    let query = "SELECT id, 'v' || id AS text, id / 100 AS runs, id * 7919 % 5000 AS scattered,
        nullif(id % 2, 0) * id AS half_null, id % 10500 AS cycle, id % 11500 AS longer_cycle
        FROM t ORDER BY id";
    let (session, folder) = (Session::new().table(numbers(100_000)), Folder::new());
    let options = "OPTIONS (dictionary_page_size_limit 100000)";
    write(&session, &folder.copy(query, "a.parquet", options)).await;
    let chunks = metadata(&folder.path("a.parquet"))
        .row_group(0)
        .columns()
        .to_vec();
    let has_one = Vec::from_iter(
        chunks
            .iter()
            .map(|chunk| chunk.dictionary_page_offset().is_some()),
    );
    assert_eq!(has_one, [false, false, true, true, true, true, true]);
    assert_eq!(
        folder.rows().columns(),
        expected(&session, query).await.columns()
    );
}

#[tokio::test]
async fn the_files_of_a_directory_share_no_key() {
    let session = Session::new()
        .set(ROWS_IN_A_FILE, 700)
        .set("datafusion.execution.batch_size", 64)
        .table(numbers(5000));
    let folder = Folder::new();
    let query = "SELECT k FROM t ORDER BY k DESC";
    let options = "OPTIONS (max_row_group_size 300)";
    write(&session, &folder.copy(query, "out/", options)).await;

    assert_eq!(folder.rows(), expected(&session, query).await);
    let files = folder.files();
    assert_eq!(files.len(), 7);
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 7);
    for pair in files.windows(2) {
        let [earlier, later] = [0, 1].map(|at| integers(&read(&pair[at]), "k"));
        assert!(earlier.last() > later.first());
        assert_eq!(sorting(&pair[1]), [(0, true, true)]);
    }
}

#[tokio::test]
async fn keys_need_not_be_in_the_files() {
    let session = Session::new().set(ROWS_IN_A_FILE, 400).table(numbers(1000));
    let (folder, query) = (Folder::new(), "SELECT g FROM t ORDER BY k, id");
    write(&session, &folder.copy(query, "out/", "")).await;
    assert_eq!(folder.rows(), expected(&session, query).await);
    assert_eq!(folder.files().len(), 3);
    assert_eq!(sorting(&folder.files()[0]), []);
}

#[tokio::test]
async fn sorting_columns_are_the_leading_keys_that_are_leaves() {
    let session = Session::new().table(numbers(100));
    let select = "SELECT g, named_struct('a', -g, 'b', -k) AS s, k, id FROM t ORDER BY";
    for (keys, clauses, leaves) in [
        ("id DESC", "", vec![(4, true, true)]),
        ("k, s, id", "", vec![(3, false, false)]),
        ("k, id % 7, g", "", vec![(3, false, false)]),
        ("g, k", "PARTITIONED BY (g)", vec![(2, false, false)]),
    ] {
        let (folder, query) = (Folder::new(), format!("{select} {keys}"));
        write(&session, &folder.copy(&query, "out/", clauses)).await;
        assert_eq!(sorting(&folder.files()[0]), leaves, "{keys}");
    }
}

#[tokio::test]
async fn each_partition_is_in_order_whatever_the_memory() {
    // More partitions than there may be open files.
    let query = "SELECT id % 90 AS p, k, id FROM t ORDER BY k, id";
    let by_directory = "SELECT k, id FROM t ORDER BY (id % 90)::TEXT, k, id";
    let rows = expected(&Session::new().table(numbers(45_000)), by_directory).await;
    for (session, files) in [(Session::new(), 90..91), (limited(8 << 20), 91..500)] {
        let session = session.table(numbers(45_000));
        let folder = Folder::new();
        write(&session, &folder.copy(query, "", "PARTITIONED BY (p)")).await;

        assert!(files.contains(&folder.files().len()));
        assert_eq!(folder.rows(), rows);
        for (file, directory) in folder.files().iter().zip(folder.directories()) {
            let ids = integers(&read(file), "id");
            assert!(ids.iter().all(|id| directory == format!("p={}", id % 90)));
        }
    }
}

#[tokio::test]
async fn a_file_that_is_closed_early_keeps_its_last_key_to_itself() {
    // Each partition has each key 3 times, so most row groups of 10 end among ties.
    let query = "SELECT id % 70 AS p, id / 210 AS key FROM t ORDER BY key";
    let clauses = "PARTITIONED BY (p) OPTIONS (max_row_group_size 10)";
    let session = Session::new().set("datafusion.execution.batch_size", 840);
    let (session, folder) = (session.table(numbers(4200)), Folder::new());
    write(&session, &folder.copy(query, "", clauses)).await;

    let files = folder.files();
    assert!(files.len() > 70);
    assert_eq!(folder.rows().num_rows(), 4200);
    for pair in files.windows(2) {
        let [earlier, later] = [0, 1].map(|at| integers(&read(&pair[at]), "key"));
        assert!(pair[0].parent() != pair[1].parent() || earlier.last() < later.first());
    }
}

#[tokio::test]
async fn directories_are_named_as_datafusion_names_them() {
    let session = Session::new().table(numbers(20));
    let query = "SELECT id, '../a b/%é' || (id % 2) AS text, id % 3 / 2.0 AS half, id > 9 AS late,
        (id % 2)::INT::DATE AS day FROM t ORDER BY id DESC";
    let clauses = "PARTITIONED BY (text, half, late, day)
        OPTIONS ('execution.keep_partition_by_columns' true)";
    let (ours, stock) = (Folder::new(), Folder::new());
    write(&session, &ours.copy(query, "", clauses)).await;
    session.stock(&stock.copy(query, "", clauses)).await;
    assert_eq!(ours.directories(), stock.directories());
    assert_eq!(ours.rows(), stock.rows());
}

#[tokio::test]
async fn a_null_partition_reads_back_as_null() {
    let session = Session::new().table(numbers(9));
    let folder = Folder::new();
    let query = "SELECT id, nullif(id % 3, 1) AS p FROM t ORDER BY id DESC";
    write(&session, &folder.copy(query, "", "PARTITIONED BY (p)")).await;
    let table = format!(
        "CREATE EXTERNAL TABLE back (id BIGINT) STORED AS PARQUET PARTITIONED BY (p BIGINT)
        LOCATION '{}'",
        folder.path("").display()
    );
    session.run(&table).await;
    let nulls = expected(&session, "SELECT id FROM back WHERE p IS NULL ORDER BY id").await;
    assert_eq!(integers(&nulls, "id"), [1, 4, 7]);
}

#[tokio::test]
async fn bad_partitions_are_refused_by_name() {
    let session = Session::new().table(numbers(10));
    for (columns, message) in [
        ("id, [k] AS p", "cannot partition by 'p'"),
        ("id AS p", "a column that is not in PARTITIONED BY"),
        ("id, '__HIVE_DEFAULT_PARTITION__' AS p", "column 'p' holds"),
    ] {
        let (folder, query) = (Folder::new(), format!("SELECT {columns} FROM t ORDER BY k"));
        let copy = folder.copy(&query, "", "PARTITIONED BY (p)");
        let error = session.error(&copy).await;
        assert!(error.contains(message), "{error}");
        assert!(folder.files().is_empty());
    }
}

#[tokio::test]
async fn no_rows_make_an_empty_file_or_an_empty_directory() {
    let session = Session::new().table(numbers(10));
    let (folder, query) = (Folder::new(), "SELECT * FROM t WHERE k < 0 ORDER BY k");
    for name in ["out/", "out.parquet"] {
        let plan = session.run(&folder.copy(query, name, "")).await.plan;
        assert!(plan.contains("SortedParquetSink"), "{plan}");
    }
    assert_eq!(folder.files(), [folder.path("out.parquet")]);
    assert_eq!(folder.rows(), expected(&session, query).await);
}

#[tokio::test]
async fn unsorted_rows_are_left_to_datafusion() {
    let session = Session::new().table(numbers(10));
    let copy = Folder::new().copy("SELECT * FROM t", "out/", "");
    assert!(session.explain(&copy).await.contains("sink=ParquetSink"));
}

#[tokio::test]
async fn an_insert_keeps_the_order_of_the_table() {
    let session = Session::new().set(ROWS_IN_A_FILE, 400).table(numbers(1000));
    let folder = Folder::new();
    let table = format!(
        "CREATE EXTERNAL TABLE out (g BIGINT, k BIGINT, id BIGINT) STORED AS PARQUET
        WITH ORDER (k, id) LOCATION '{}'",
        folder.path("").display()
    );
    session.run(&table).await;
    write(&session, "INSERT INTO out SELECT * FROM t").await;
    assert_eq!(folder.files().len(), 3);
    assert_eq!(folder.rows(), expected(&session, SORT).await);
}

#[tokio::test]
async fn another_store_gets_the_same_file_in_parts() {
    let session = Session::new()
        .set("datafusion.execution.objectstore_writer_buffer_size", 3000)
        .table(numbers(5000));
    let (store, folder) = (Arc::new(InMemory::new()), Folder::new());
    let url = ObjectStoreUrl::parse("memory://").unwrap();
    session
        .ctx
        .register_object_store(url.as_ref(), store.clone());
    let copy = format!("COPY ({SORT}) TO 'memory:///out/' STORED AS PARQUET");
    write(&session, &copy).await;
    write(&session, &folder.copy(SORT, "out.parquet", "")).await;

    let objects: Vec<_> = store.list(None).try_collect().await.unwrap();
    assert_eq!(objects.len(), 1);
    let object = store.get(&objects[0].location).await.unwrap();
    assert!(object.bytes().await.unwrap() == fs::read(&folder.files()[0]).unwrap());
}

#[tokio::test]
async fn a_file_larger_than_the_pool_is_written_within_it() {
    let session = limited(2 << 20).table(numbers(100_000));
    let folder = Folder::new();
    write(&session, &folder.copy(SORT, "out.parquet", "")).await;
    assert_eq!(session.ctx.runtime_env().memory_pool.reserved(), 0);

    let row_groups = metadata(&folder.files()[0]).row_groups().to_vec();
    let most_rows = row_groups.iter().map(|group| group.num_rows()).max();
    assert!(most_rows.unwrap() * 24 <= (2 << 20) / 20, "{most_rows:?}");
    let unlimited = Session::new().table(numbers(100_000));
    assert_eq!(folder.rows(), expected(&unlimited, SORT).await);
}

#[tokio::test]
async fn a_pool_with_no_room_is_refused() {
    let (session, folder) = (limited(1000).table(numbers(10)), Folder::new());
    let error = session.error(&folder.copy(SORT, "out.parquet", "")).await;
    assert!(error.contains("SortedParquetSink"), "{error}");
}

/// Rows in order of `id`, which never reach their end.
#[derive(Debug)]
struct Unfinished {
    rows: RecordBatch,
    /// With an error, or else by stalling.
    fails: bool,
    batches_read: Arc<AtomicUsize>,
}

impl Unfinished {
    /// A session that has them as `t`.
    fn session(fails: bool) -> (Session, Arc<AtomicUsize>) {
        let session = Session::new().set(ROWS_IN_A_FILE, 2000);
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
        let reader = Session::new();
        reader.run(&table).await;
        expected(&reader, "SELECT id FROM back").await.num_rows()
    };
    let copy = folder.copy(BY_ID, "", SMALL_GROUPS);
    tokio::select! {
        _ = session.try_run(&copy) => panic!("the input has not ended"),
        rows = read_back => assert_eq!(rows, 0),
    }
    eventually(|| fs::read_dir(folder.path("")).unwrap().next().is_none()).await;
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
