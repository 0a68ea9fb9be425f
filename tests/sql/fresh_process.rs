//! What happens before the device has started. Each test runs again in a process of its own.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::{env, fs, thread};

use arrow::array::{ArrayRef, Int8Array};
use datafusion_gpu_sort::device::DeviceSelector;
use datafusion_gpu_sort::engine::{Gpu, GpuState};

use crate::harness::{
    Answer, SORT, Session, eventually, in_fresh_process, in_fresh_process_with, numbers,
    pass_in_new_process,
};

fn driver_is_loaded() -> bool {
    let libraries = fs::read_to_string("/proc/self/maps").unwrap();
    libraries.contains("libamdhip64") || libraries.contains("libcuda")
}

fn auto(rows: usize) -> Session {
    Session::new()
        .set("gpu_sort.mode", "auto")
        .table(numbers(rows))
}

#[tokio::test]
async fn ten_rows_never_start_the_driver() {
    if in_fresh_process() {
        let session = auto(10);
        assert_eq!(session.run(SORT).await.gpu_and_cpu_rows(), (0, 10));
        assert!(matches!(
            Gpu::state(&DeviceSelector::default()),
            GpuState::Cold
        ));
        assert!(!driver_is_loaded());
        session.set("gpu_sort.mode", "require").on_gpu(SORT).await;
        assert!(driver_is_loaded());
    }
}

#[tokio::test]
async fn a_middling_input_starts_the_device_for_the_next_one() {
    if in_fresh_process() {
        // The last batch is the one that passes the lower bar, so nothing can be ready in time.
        let session = auto(50_000);
        let first = session.run(SORT).await;
        first.assert_fell_back("still starting");
        session.check_order(SORT, &first).await;
        eventually(|| !matches!(Gpu::state(&DeviceSelector::default()), GpuState::Cold)).await;
        session.agree(SORT).await;
    }
}

/// A LIMIT over enough rows to repay starting the driver, but not a compile.
async fn millions_of_rows(limit: usize) -> Answer {
    let zeros: ArrayRef = Arc::new(Int8Array::from(vec![0; 65_536]));
    let session = Session::new()
        .set("gpu_sort.mode", "auto")
        .keys(vec![zeros; 100]);
    session
        .run(&format!("SELECT k FROM t ORDER BY k LIMIT {limit}"))
        .await
}

#[tokio::test]
async fn a_first_query_waits_for_the_driver_and_not_for_a_compile() {
    const CACHE_STATE: &str = "GPU_SORT_TEST_CACHE";
    let cache = tempfile::tempdir().unwrap();
    for state in ["empty", "filled", "filled, for a quick limit"] {
        let folder = cache.path().to_str().unwrap();
        if in_fresh_process_with(&[("XDG_CACHE_HOME", folder), (CACHE_STATE, state)]) {
            match env::var(CACHE_STATE).unwrap().as_str() {
                "empty" => millions_of_rows(50_000)
                    .await
                    .assert_fell_back("still starting"),
                "filled" => assert_eq!(
                    millions_of_rows(50_000).await.gpu_and_cpu_rows(),
                    (6_553_600, 0)
                ),
                _ => millions_of_rows(49_999)
                    .await
                    .assert_fell_back("still starting"),
            }
            Gpu::open(&DeviceSelector::default()).await.unwrap();
            return;
        }
    }
}

#[tokio::test]
async fn a_process_can_exit_while_the_device_starts() {
    if in_fresh_process() {
        auto(50_000)
            .run(SORT)
            .await
            .assert_fell_back("still starting");
    }
}

#[tokio::test]
async fn a_kernel_cache_that_cannot_be_written_costs_only_a_compile() {
    if in_fresh_process_with(&[("XDG_CACHE_HOME", "/dev/null/cache")]) {
        Session::new().table(numbers(1000)).agree(SORT).await;
    }
}

#[test]
fn two_processes_can_fill_the_kernel_cache_at_once() {
    let cache = tempfile::tempdir().unwrap();
    let sort = || {
        let variables = [("XDG_CACHE_HOME", cache.path().to_str().unwrap())];
        pass_in_new_process("known_faults::desc_does_not_move_nulls", &variables);
    };
    thread::scope(|scope| {
        scope.spawn(sort);
        sort();
    });
    let entries = || {
        let files = fs::read_dir(cache.path().join("datafusion-gpu-sort")).unwrap();
        BTreeSet::from_iter(files.map(|file| file.unwrap().metadata().unwrap().ino()))
    };
    // A third process finds every entry whole, so it replaces none.
    let filled = entries();
    sort();
    assert!(!filled.is_empty() && entries() == filled);
}
