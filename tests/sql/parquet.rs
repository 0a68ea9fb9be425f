//! Sorted rows, written to Parquet.

use std::fs;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use futures::TryStreamExt;

use crate::files::{Folder, ROWS_IN_A_FILE, expected, integers, metadata, read, sorting, write};
use crate::harness::{SORT, Session, batch, numbers};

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
        let (folder, options) = (Folder::new(), format!("OPTIONS (created_by 'a test', {options})"));
        write(&session, &folder.copy(query, "ours.parquet", &options)).await;
        // We declare views as plain strings.
        let stock = folder.copy(&query.replace("Utf8View", "Utf8"), "stock.parquet", &options);
        assert!(!session.stock(&stock).await.plan.contains("SortedParquet"));

        let [ours, stock] = ["ours.parquet", "stock.parquet"].map(|name| folder.path(name));
        assert_eq!(read(&ours), read(&stock));
        let same = fs::read(ours).unwrap() == fs::read(stock).unwrap();
        assert!(same, "{options}");
    }
}

/// Enough rows for a head start, which guesses wrongly that `later_few` needs no dictionary.
#[tokio::test]
async fn a_row_group_that_is_encoded_as_it_fills_is_the_same() {
    let query =
        "SELECT g, arrow_cast('n' || nullif(g, 3), 'Utf8View') AS v, make_array(g, 0.5) AS l,
        CASE WHEN id < 70000 THEN id ELSE 0 END AS later_few FROM t ORDER BY id";
    let (session, folder) = (Session::new().table(numbers(150_000)), Folder::new());
    let options = "OPTIONS (created_by 'a test', dictionary_page_size_limit 100000, max_row_group_size 140000)";
    let stock = folder.copy(&query.replace("Utf8View", "Utf8"), "stock.parquet", options);
    session.stock(&stock).await;
    let on_cpu = session.auto_from(usize::MAX);
    assert!(
        on_cpu
            .run(&folder.copy(query, "ours.parquet", options))
            .await
            .plan
            .contains("SortedParquetSink")
    );
    let [ours, stock] =
        ["ours.parquet", "stock.parquet"].map(|name| fs::read(folder.path(name)).unwrap());
    assert!(ours == stock);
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
async fn a_nan_reads_back_in_datafusions_own_reader() {
    let k: ArrayRef = Arc::new(Float64Array::from(vec![
        4.0,
        f64::NAN,
        2.0,
        4.0,
        4.0,
        1.0,
        4.0,
    ]));
    for options in [
        "max_row_group_size 2",
        "allow_single_file_parallelism false",
    ] {
        let session = Session::new().keys([k.clone()]);
        let (folder, query) = (Folder::new(), "SELECT k FROM t ORDER BY k");
        let session = session.set(ROWS_IN_A_FILE, 5);
        // Their file has row groups with no NaN, and one with.
        let fours = "SELECT k FROM t WHERE k > 3 ORDER BY k";
        for (name, query) in [("all/", query), ("fours/", fours)] {
            write(
                &session,
                &folder.copy(query, name, &format!("OPTIONS ({options})")),
            )
            .await;
            let path = folder.path(name);
            let back = session.ctx.register_parquet(
                &name[..3],
                path.to_str().unwrap(),
                Default::default(),
            );
            back.await.unwrap();
            let back = expected(
                &session,
                &format!("SELECT k FROM \"{}\" ORDER BY k", &name[..3]),
            )
            .await;
            assert_eq!(back.columns(), expected(&session, query).await.columns());
        }
    }
}

#[tokio::test]
async fn rows_that_only_claim_an_order_are_never_labelled_with_it() {
    let k: ArrayRef = Arc::new(Int64Array::from(vec![2, 4, 1, 3]));
    let (session, folder) = (Session::new(), Folder::new());
    let rows = batch([("k", k)]);
    let order = vec![vec![datafusion::prelude::col("k").sort(true, false)]];
    for batches in [vec![rows.clone()], vec![rows.slice(0, 2), rows.slice(2, 2)]] {
        let table =
            datafusion::datasource::MemTable::try_new(rows.schema(), vec![batches]).unwrap();
        session.ctx.deregister_table("t").unwrap();
        session
            .ctx
            .register_table("t", Arc::new(table.with_sort_order(order.clone())))
            .unwrap();
        let error = session
            .error(&folder.copy("SELECT * FROM t ORDER BY k", "o.parquet", ""))
            .await;
        assert!(
            error.contains("in order of k@0 ASC NULLS LAST, and is not"),
            "{error}"
        );
        assert!(folder.files().is_empty());
    }
}

#[tokio::test]
async fn a_copy_of_no_columns_is_left_to_datafusion() {
    let (session, folder) = (Session::new().table(numbers(10)), Folder::new());
    let copy = folder.copy("SELECT FROM t ORDER BY k", "o.parquet", "");
    assert_eq!(
        session.run(&copy).await.batches,
        session.stock(&copy).await.batches
    );
}

#[tokio::test]
async fn text_files_follow_each_other_in_key_order() {
    let session = Session::new()
        .set(ROWS_IN_A_FILE, 10)
        .set("datafusion.execution.batch_size", 10);
    let session = session.table(numbers(150));
    for (format, line) in [
        ("CSV OPTIONS (has_header false)", "#"),
        ("JSON", "{\"id\":#}"),
    ] {
        let folder = Folder::new();
        let copy = folder.copy("SELECT id FROM t ORDER BY id DESC", "out/", "");
        session.on_gpu(&copy.replace("PARQUET", format)).await;
        assert_eq!(folder.files().len(), 15);
        let text: String = folder
            .files()
            .iter()
            .map(|file| fs::read_to_string(file).unwrap())
            .collect();
        let lines = (0..150).rev().map(|id| line.replace('#', &id.to_string()));
        assert!(text.lines().eq(lines), "{text}");
    }
}
