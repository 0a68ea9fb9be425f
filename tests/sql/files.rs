//! Folders to write in, and what the Parquet files in them hold.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::file::metadata::ParquetMetaData;
use tempfile::TempDir;

use crate::harness::Session;

pub const ROWS_IN_A_FILE: &str = "datafusion.execution.soft_max_rows_per_output_file";

/// A directory to write in, with one of its own around it for the files that are staged.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::create_dir(folder.path("")).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("data").join(name)
    }

    pub fn copy(&self, query: &str, name: &str, clauses: &str) -> String {
        let path = self.path(name);
        let path = path.display();
        format!("COPY ({query}) TO '{path}' STORED AS PARQUET {clauses}")
    }

    /// Every file, hidden or not, in order of its path.
    pub fn files(&self) -> Vec<PathBuf> {
        let (mut files, mut pending) = (vec![], vec![self.0.path().to_path_buf()]);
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
    pub fn directories(&self) -> Vec<String> {
        let relative = |file: &PathBuf| {
            let directory = file.parent().unwrap().strip_prefix(self.path(""));
            directory.unwrap().display().to_string()
        };
        self.files().iter().map(relative).collect()
    }

    /// The rows of all the files, one after another.
    pub fn rows(&self) -> RecordBatch {
        let files: Vec<_> = self.files().iter().map(|file| read(file)).collect();
        concat_batches(&files[0].schema(), &files).unwrap()
    }
}

pub fn open(file: &Path) -> ParquetRecordBatchReaderBuilder<File> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(file).unwrap()).unwrap()
}

pub fn read(file: &Path) -> RecordBatch {
    let reader = open(file).build().unwrap();
    let schema = reader.schema();
    concat_batches(&schema, &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

pub fn metadata(file: &Path) -> Arc<ParquetMetaData> {
    open(file).metadata().clone()
}

/// The leaf, whether it descends, and whether nulls come first.
pub fn sorting(file: &Path) -> Vec<(i32, bool, bool)> {
    let metadata = metadata(file);
    let columns = metadata.row_group(0).sorting_columns();
    let columns = columns.into_iter().flatten();
    columns
        .map(|key| (key.column_idx, key.descending, key.nulls_first))
        .collect()
}

pub fn integers(rows: &RecordBatch, column: &str) -> Vec<i64> {
    rows[column].as_primitive::<Int64Type>().values().to_vec()
}

pub async fn expected(session: &Session, query: &str) -> RecordBatch {
    let answer = session.stock(query).await;
    concat_batches(&answer.schema, &answer.batches).unwrap()
}

/// Runs a write, and proves that the GPU sorted and that our sink wrote.
pub async fn write(session: &Session, sql: &str) {
    let plan = session.on_gpu(sql).await.plan;
    assert!(plan.contains("SortedParquetSink"), "{plan}");
}

pub fn limited(bytes: usize) -> Session {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0);
    Session::with_runtime(runtime.build_arc().unwrap())
}
