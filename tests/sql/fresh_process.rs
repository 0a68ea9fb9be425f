//! What happens before the device has started. Each test runs again in a process of its own.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use arrow::array::{ArrayRef, Int8Array};
use datafusion_gpu_sort::CpuReason;
use datafusion_gpu_sort::device::DeviceSelector;
use datafusion_gpu_sort::engine::{Gpu, GpuState};

use crate::harness::{
    Answer, SORT, Session, eventually, in_fresh_process, in_fresh_process_with, is_fresh_process,
    numbers, pass_in_new_process,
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

/// Fills the user's kernel cache, for the process that follows.
async fn in_fresh_process_with_kernels_cached() -> bool {
    if !is_fresh_process() {
        Gpu::open(&DeviceSelector::default()).await.unwrap();
    }
    in_fresh_process()
}

/// Longer than a job for which the driver's start and exit would matter.
async fn grow_old() {
    tokio::time::sleep(Duration::from_secs(3)).await;
}

#[tokio::test]
async fn an_old_process_starts_the_device_for_its_next_sort() {
    if in_fresh_process_with_kernels_cached().await {
        grow_old().await;
        // The last batch is the one that passes the lower bar, so nothing can be ready in time.
        let session = auto(50_000);
        let first = session.run(SORT).await;
        first.assert_fell_back("still starting");
        session.check_order(SORT, &first).await;
        eventually(|| !matches!(Gpu::state(&DeviceSelector::default()), GpuState::Cold)).await;
        session.agree(SORT).await;
    }
}

#[tokio::test]
async fn a_process_can_exit_while_the_device_starts() {
    if in_fresh_process_with_kernels_cached().await {
        grow_old().await;
        auto(50_000)
            .run(SORT)
            .await
            .assert_fell_back("still starting");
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
async fn a_first_query_waits_for_the_driver() {
    if in_fresh_process_with_kernels_cached().await {
        assert_eq!(
            millions_of_rows(50_000).await.gpu_and_cpu_rows(),
            (6_553_600, 0)
        );
    }
}

#[tokio::test]
async fn a_quick_limit_does_not_wait_for_the_driver() {
    if in_fresh_process_with_kernels_cached().await {
        assert_eq!(millions_of_rows(49_999).await.gpu_and_cpu_rows().0, 0);
    }
}

#[tokio::test]
async fn no_sort_starts_a_compile_that_it_does_not_wait_for() {
    let cache = tempfile::tempdir().unwrap();
    if in_fresh_process_with(&[("XDG_CACHE_HOME", cache.path().to_str().unwrap())]) {
        grow_old().await;
        for answer in [millions_of_rows(50_000).await, auto(60_000).run(SORT).await] {
            answer.assert_fell_back("have not been compiled");
            assert!(
                answer.plan.contains("run `datafusion-gpu-cli check`"),
                "{}",
                answer.plan
            );
        }
        assert!(!driver_is_loaded());
    }
}

#[tokio::test]
async fn a_cache_for_another_emulated_gpu_starts_no_compile() {
    if !is_fresh_process() {
        let cache = tempfile::tempdir().unwrap();
        let folder = ("XDG_CACHE_HOME", cache.path().to_str().unwrap());
        pass_in_new_process("known_faults::desc_does_not_move_nulls", &[folder]);
        let files = || {
            fs::read_dir(cache.path().join("datafusion-gpu-sort"))
                .unwrap()
                .count()
        };
        let filled = files();
        in_fresh_process_with(&[folder, ("EMULATOR_ARCH", "gfx90a")]);
        // The mark that the cache is ready has given way to that of the advice.
        return assert_eq!(files(), filled);
    }
    grow_old().await;
    let session = auto(50_000);
    while session.run(SORT).await.report.cpu_reasons == [CpuReason::GpuIsStarting] {}
    session
        .run(SORT)
        .await
        .assert_fell_back("have not been compiled");
}

#[tokio::test]
async fn a_stopped_gpu_does_not_hold_up_rows_that_datafusion_streams() {
    if in_fresh_process_with(&[("XDG_CACHE_HOME", "/dev/null/cache")]) {
        // All the rows would fill this pool, which sends a sort to the GPU.
        let session = Session::with_pool(50 << 20).set("gpu_sort.mode", "auto");
        let sql = "SELECT DISTINCT ON (k % 3) k FROM t WHERE k >= 0 ORDER BY k % 3, k";
        let zeros: ArrayRef = Arc::new(Int8Array::from(vec![0; 65_536]));
        let answer = session.keys(vec![zeros; 150]).run(sql).await;
        answer.assert_fell_back("have not been compiled");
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
