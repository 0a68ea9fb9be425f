//! Runs sqllogictest files under `gpu_sort.mode = 'require'`: those beside this directory, and
//! DataFusion's own. They need a GPU: a real one, or `emulator/run`.

mod corpus;
mod session;
mod ties;

use std::path::{Path, PathBuf};
use std::{env, fs};

use datafusion_gpu_sort::Mode;
use sqllogictest::{QueryExpect, Record, parse_file};

use session::Session;

/// Cargo names it. A copied binary runs in the root of the source tree.
fn package_directory() -> PathBuf {
    env::var_os("CARGO_MANIFEST_DIR").map_or("sql-tests".into(), PathBuf::from)
}

#[tokio::test(flavor = "multi_thread")]
async fn own_files() {
    let entries = fs::read_dir(package_directory()).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "slt"));
    assert!(!files.is_empty());
    // Without the extension too, so that the expected rows are known to be DataFusion's.
    for mode in [Mode::Off, Mode::Require] {
        for file in &files {
            run_own_file(file, mode).await;
        }
    }
}

async fn run_own_file(file: &Path, mode: Mode) {
    let mut session = Session::new(file, mode).await.unwrap();
    for record in parse_file(file).unwrap() {
        let ran = session.run(record.clone()).await;
        if let Err(error) = ran.result {
            panic!("under {mode}: {}", error.display(false));
        }
        if let Record::Query {
            loc,
            sql,
            expected: QueryExpect::Results { .. },
            ..
        } = record
            && mode == Mode::Require
            && sql.contains("ORDER BY")
        {
            assert!(ran.report.gpu_sorts > 0, "{loc}: the GPU sorted nothing");
            assert_eq!(ran.report.fallback_reasons, [""; 0], "{loc}");
        }
    }
}
