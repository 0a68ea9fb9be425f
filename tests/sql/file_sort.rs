//! `FileSort` in an object store. The Python package and the shell test it on local files.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use datafusion::parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use datafusion_gpu_sort::Mode;
use datafusion_gpu_sort::files::FileSort;
use futures::StreamExt;

const STORE: &str = "memory://bucket";

async fn store_with(files: &[(&str, &[i64])]) -> Arc<dyn ObjectStore> {
    let store = InMemory::new();
    for (name, keys) in files {
        let rows =
            RecordBatch::try_from_iter([("k", Arc::new(Int64Array::from(keys.to_vec())) as _)])
                .unwrap();
        let mut file = ArrowWriter::try_new(vec![], rows.schema(), None).unwrap();
        file.write(&rows).unwrap();
        store
            .put(&(*name).into(), file.into_inner().unwrap().into())
            .await
            .unwrap();
    }
    Arc::new(store)
}

fn sort(store: &Arc<dyn ObjectStore>, source: &str, target: &str) -> FileSort {
    let [source, target] = [source, target].map(|name| format!("{STORE}/{name}"));
    FileSort::new([source], target, ["k".parse().unwrap()])
        .object_store(STORE, store.clone())
        .mode(Mode::Require)
}

async fn keys(store: &Arc<dyn ObjectStore>, url: &str) -> Vec<i64> {
    let file = store
        .get(&url.strip_prefix(STORE).unwrap().into())
        .await
        .unwrap();
    let batches = ParquetRecordBatchReader::try_new(file.bytes().await.unwrap(), 1000).unwrap();
    (batches.flat_map(|batch| {
        batch.unwrap()["k"]
            .as_primitive::<Int64Type>()
            .values()
            .to_vec()
    }))
    .collect()
}

#[tokio::test]
async fn a_store_is_a_source_and_a_new_target() {
    let store = store_with(&[
        ("in/p=1/a.parquet", &[3, 1]),
        ("in/p=1/b.parquet", &[2]),
        ("in/p=2/a.parquet", &[5, 4]),
    ])
    .await;
    let sorted = sort(&store, "in", "out").run().await.unwrap();
    assert_eq!(
        (sorted.rows, sorted.gpu_rows, sorted.files.len()),
        (5, 5, 2)
    );
    assert!(sorted.files[1].starts_with("memory://bucket/out/p=2/"));
    assert_eq!(keys(&store, &sorted.files[0]).await, [1, 2, 3]);

    let sorted = sort(&store, "in/*/a.parquet", "one.parquet")
        .run()
        .await
        .unwrap();
    assert_eq!(sorted.files, ["memory://bucket/one.parquet"]);
    assert_eq!(keys(&store, &sorted.files[0]).await, [1, 3, 4, 5]);
}

#[tokio::test]
async fn nothing_in_a_store_is_replaced() {
    let store = store_with(&[("in/a.parquet", &[2, 1])]).await;
    for target in ["in", "in/a.parquet"] {
        let error = sort(&store, "in", target)
            .replace(true)
            .run()
            .await
            .unwrap_err();
        assert!(error.to_string().contains("already exists"), "{error}");
    }
    assert_eq!(keys(&store, "memory://bucket/in/a.parquet").await, [2, 1]);
}

#[tokio::test]
async fn rows_that_a_footer_lists_and_the_pages_lack_fail_the_sort() {
    let (store, path) = (
        store_with(&[("in/a.parquet", &[2, 1])]).await,
        "in/a.parquet".into(),
    );
    let file = store.get(&path).await.unwrap().bytes().await.unwrap();
    let mut footer = ParquetMetaDataReader::new()
        .parse_and_finish(&file)
        .unwrap()
        .into_builder();
    let longer = footer
        .take_row_groups()
        .remove(0)
        .into_builder()
        .set_num_rows(3);
    let (mut file, footer) = (
        file.to_vec(),
        footer.add_row_group(longer.build().unwrap()).build(),
    );
    ParquetMetaDataWriter::new(&mut file, &footer)
        .finish()
        .unwrap();
    store.put(&path, file.into()).await.unwrap();

    let error = sort(&store, "in", "out").run().await.unwrap_err();
    assert!(
        error
            .to_string()
            .contains("list 3 rows and the new files have 2"),
        "{error}"
    );
    assert_eq!(store.list(None).count().await, 1);
}

#[tokio::test]
async fn a_sort_that_is_stopped_leaves_no_file() {
    let store = store_with(&[("in/a.parquet", &[2, 1])]).await;
    let has_written = async {
        while store.list(None).count().await == 1 {
            tokio::task::yield_now().await;
        }
    };
    let stopped = sort(&store, "in", "out").run_until(has_written).await;
    // It may have been too late.
    assert_eq!(
        store.list(None).count().await,
        1 + usize::from(stopped.is_ok())
    );
}
