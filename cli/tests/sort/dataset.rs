//! A small dataset, and runs of `sort` on it into which a fault can be put.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use tempfile::{NamedTempFile, TempDir};

/// For each folder, the keys of each of its Parquet files, and the names of its other files.
pub type Contents = BTreeMap<String, (Vec<Vec<i64>>, Vec<String>)>;

static FAULT_LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (source, built) = (
        include_str!("faults.cpp"),
        NamedTempFile::new_in(folder).unwrap(),
    );
    fs::write(&built, source).unwrap();
    let output = built.path().with_extension("so");
    let mut compiler = Command::new("g++");
    compiler
        .args(["-shared", "-fPIC", "-x", "c++"])
        .arg(built.path())
        .arg("-o")
        .arg(&output);
    assert!(compiler.status().unwrap().success());
    fs::rename(output, folder.join("faults.so")).unwrap();
    folder.join("faults.so")
});

/// The folder `d`, alone in a temporary one.
pub struct Dataset {
    pub root: PathBuf,
    log: NamedTempFile,
    _folder: TempDir,
}

impl Dataset {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (root, log) = (
            folder.path().canonicalize().unwrap(),
            NamedTempFile::new().unwrap(),
        );
        let dataset = Self {
            root,
            log,
            _folder: folder,
        };
        dataset.write("d/p=1/a.parquet", &[3, 1]);
        dataset.write("d/p=1/b.parquet", &[2]);
        dataset.write("d/p=2/a.parquet", &[5, 4]);
        fs::write(dataset.root.join("d/README"), "mine").unwrap();
        dataset
    }

    pub fn write(&self, name: &str, keys: &[i64]) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let rows =
            RecordBatch::try_from_iter([("k", Arc::new(Int64Array::from(keys.to_vec())) as _)])
                .unwrap();
        let mut file =
            ArrowWriter::try_new(File::create(path).unwrap(), rows.schema(), None).unwrap();
        file.write(&rows).unwrap();
        file.close().unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let built = env!("CARGO_BIN_EXE_datafusion-gpu-cli");
        let mut command =
            Command::new(std::env::var_os("DATAFUSION_GPU_CLI").unwrap_or(built.into()));
        command
            .arg("sort")
            .args(arguments.split(' '))
            .current_dir(&self.root);
        command
            .env("TMPDIR", &self.root)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn sort(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// `faults.cpp` has the faults.
    pub fn start(&self, arguments: &str, fault: &str, at: usize) -> Child {
        let mut command = self.command(arguments);
        command
            .env("LD_PRELOAD", &*FAULT_LIBRARY)
            .env("FAULT_FOLDER", &self.root)
            .env("FAULT_LOG", self.log.path());
        command
            .env("FAULT", fault)
            .env("FAULT_AT", at.to_string())
            .spawn()
            .unwrap()
    }

    /// The calls with which such a sort changes files, each as its name and its path.
    pub fn calls(arguments: &str) -> Vec<String> {
        let dataset = Self::new();
        let output = dataset
            .start(arguments, "none", 0)
            .wait_with_output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        fs::read_to_string(&dataset.log)
            .unwrap()
            .lines()
            .map(Into::into)
            .collect()
    }

    /// Hidden folders included.
    pub fn contents(&self) -> Contents {
        let (mut contents, mut folders) = (Contents::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            let name = folder
                .strip_prefix(&self.root)
                .unwrap()
                .display()
                .to_string();
            let (data, others) = contents.entry(name).or_default();
            for entry in fs::read_dir(&folder).unwrap().map(Result::unwrap) {
                match entry.file_name().into_string().unwrap() {
                    _ if entry.path().is_dir() => folders.push(entry.path()),
                    name if name.ends_with(".parquet") => data.push(keys(&entry.path())),
                    name => others.push(name),
                }
            }
            data.sort();
            others.sort();
        }
        contents
    }

    pub fn visible_contents(&self) -> Contents {
        let mut contents = self.contents();
        contents.retain(|folder, _| !folder.split('/').any(|name| name.starts_with('.')));
        contents
    }
}

fn keys(file: &Path) -> Vec<i64> {
    let batches = ParquetRecordBatchReader::try_new(File::open(file).unwrap(), 1000).unwrap();
    (batches.flat_map(|batch| {
        batch.unwrap()["k"]
            .as_primitive::<Int64Type>()
            .values()
            .to_vec()
    }))
    .collect()
}
