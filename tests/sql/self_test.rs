//! Kernels that give wrong answers never see a user's rows. These need the emulator.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use arrow::array::{ArrayRef, StringArray};
use tempfile::TempDir;

use crate::harness::{SORT, Session, in_fresh_process_with, is_fresh_process, numbers};

const DEEP_SORT: &str = "SELECT k FROM t ORDER BY k";

/// Keys that still tie after the radix sort's last word.
fn deep_ties() -> Session {
    let texts = (0..40).map(|row| format!("{}{}", (row % 2).to_string().repeat(200), 99 - row));
    Session::new().keys([Arc::new(StringArray::from_iter_values(texts)) as ArrayRef])
}

fn proofs(cache: &TempDir) -> Vec<PathBuf> {
    let files = fs::read_dir(cache.path().join("datafusion-gpu-sort")).unwrap();
    let paths = files.map(|file| file.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "passed"))
        .collect()
}

#[tokio::test]
async fn on_an_emulated_gpu_that_corrupts_results_auto_stays_on_the_cpu() {
    const STEP: &str = "GPU_SORT_TEST_STEP";
    if !is_fresh_process() {
        let cache = tempfile::tempdir().unwrap();
        let never = usize::MAX.to_string();
        for (step, corrupt_from, passed) in [
            ("kernels", "30000", 0),
            ("shallow", &never, 1),
            ("comparator", "30000", 1),
            ("deep", &never, 2),
        ] {
            let folder = cache.path().to_str().unwrap();
            in_fresh_process_with(&[
                ("XDG_CACHE_HOME", folder),
                ("EMULATOR_CORRUPT", corrupt_from),
                (STEP, step),
            ]);
            assert_eq!(proofs(&cache).len(), passed, "{step}");
        }
        return;
    }
    let step = env::var(STEP).unwrap();
    let (session, sql) = match &*step {
        "kernels" | "shallow" => (Session::new().table(numbers(100)), SORT),
        _ => (deep_ties(), DEEP_SORT),
    };
    if ["shallow", "deep"].contains(&&*step) {
        session.agree(sql).await;
        return;
    }
    let reason = format!("the {step} gave a wrong answer in a self-test");
    assert!(session.error(sql).await.contains(&reason));
    let session = session.auto_from(1);
    let answer = session.run(sql).await;
    answer.assert_fell_back(&reason);
    session.check_order(sql, &answer).await;
}
