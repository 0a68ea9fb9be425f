//! GPUs that other programs share, several GPUs, and a system that pins little.

use std::sync::Arc;

use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_gpu_sort::device::Device;

use crate::emulated::Emulator;
use crate::harness::{SORT, Session, in_fresh_process, in_fresh_process_with, numbers};

/// Opens the GPU, and then lets another program take all but `free` bytes.
async fn crowd(free: u64) -> Emulator {
    Session::new().table(numbers(10)).on_gpu(SORT).await;
    let emulator = Emulator::load();
    emulator.set("set_memory", free);
    emulator
}

#[tokio::test]
async fn runs_stay_as_large_as_a_shared_gpu_allows() {
    if in_fresh_process() {
        crowd(3 << 20).await;
        let answer = Session::new().table(numbers(200_000)).agree(SORT).await;
        let sorts = answer.report.total("device_sorts");
        assert!((2..100).contains(&sorts), "{sorts}");
    }
}

#[tokio::test]
async fn rows_keep_their_host_copy_if_the_gpu_has_no_room_to_sort_them() {
    if in_fresh_process() {
        // The first two chunks fill the GPU almost to its last byte.
        crowd(4 << 20).await;
        let session = Session::starved(RuntimeEnvBuilder::new()).table(numbers(400_000));
        session.agree(SORT).await;
    }
}

#[tokio::test]
async fn a_full_gpu_leaves_the_sort_to_datafusion() {
    if in_fresh_process() {
        let emulator = crowd(0).await;
        let gpu = Device::open(&"hip:0".parse().unwrap()).unwrap();
        gpu.release_cached_memory();
        let session = Session::new().auto_from(1).table(numbers(8000));
        let answer = session.run(SORT).await;
        answer.assert_fell_back("out of device memory");
        session.check_order(SORT, &answer).await;
        emulator.set("set_memory", 1 << 30);
        session.agree(SORT).await;
    }
}

#[tokio::test]
async fn a_fallback_gets_the_pool_that_stored_runs_held() {
    if in_fresh_process() {
        // The runs take up to 2.5 MB, and DataFusion's sort needs 3 MB before it takes a row.
        let pool = Arc::new(GreedyMemoryPool::new(4_000_000));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc();
        let session = Session::with_runtime(runtime.unwrap())
            .auto_from(1)
            .set("gpu_sort.device_memory_limit", "2M")
            .set("datafusion.execution.target_partitions", 1)
            .set("datafusion.execution.batch_size", 500)
            .set(
                "datafusion.execution.sort_spill_reservation_bytes",
                3_000_000,
            )
            .table(vec![numbers(80_000).concat()]);
        let emulator = Emulator::load();
        let calls = emulator.calls_of(&session, SORT).await;
        for call in calls / 4..calls {
            emulator.set("fail_call", call);
            let answer = session.run(SORT).await;
            // A refused allocation is no reason to fall back.
            if answer.report.total("cpu_rows") > 0 {
                return session.check_order(SORT, &answer).await;
            }
        }
        panic!("no fault led to a fallback");
    }
}

#[tokio::test]
async fn runs_spread_over_the_gpus_and_leave_out_one_that_is_lost() {
    if in_fresh_process_with(&[("EMULATOR_DEVICES", "2")]) {
        let session = Session::new().small_device().table(numbers(12_000));
        session.agree(SORT).await;
        let second = Device::open(&"hip:1".parse().unwrap()).unwrap();
        let stream = second.stream().unwrap();
        Emulator::load().set("fail_sticky", 1);
        assert!(stream.zeroed::<u8>(1).is_err());
        let error = session.error(SORT).await;
        assert!(error.contains("illegal memory access"), "{error}");
        session.agree(SORT).await;
    }
}

#[tokio::test]
async fn the_report_names_the_gpus_that_sorted() {
    if in_fresh_process_with(&[("EMULATOR_DEVICES", "2")]) {
        let gpus = async |session: Session| {
            let answer = session.table(numbers(12_000)).on_gpu(SORT).await;
            Vec::from_iter(answer.report.devices)
        };
        // Whole sorts take turns.
        let turns = [gpus(Session::new()).await, gpus(Session::new()).await];
        assert!(turns[0].len() == 1 && turns[0] != turns[1], "{turns:?}");
        assert_eq!(gpus(Session::new().small_device()).await.len(), 2);
    }
}

#[tokio::test]
async fn runs_move_from_a_full_gpu_to_another() {
    if in_fresh_process_with(&[("EMULATOR_DEVICES", "2"), ("EMULATOR_MEMORY", "8388608")]) {
        let session = Session::new().table(numbers(20_000));
        Session::new().table(numbers(10)).on_gpu(SORT).await;
        let first = Device::open(&"hip:0".parse().unwrap()).unwrap();
        let _all = first.stream().unwrap().zeroed::<u8>(8 << 20).unwrap();
        // One of two sorts starts on the full GPU, and is split there.
        let answers = [session.agree(SORT).await, session.agree(SORT).await];
        let sorts = answers.map(|answer| answer.report.total("device_sorts"));
        assert!(sorts[0] + sorts[1] > 2, "{sorts:?}");
    }
}

#[tokio::test]
async fn auto_passes_over_gpus_that_are_unknown_integrated_or_do_not_open() {
    if in_fresh_process_with(&[
        ("EMULATOR_DEVICES", "4"),
        ("EMULATOR_ARCH", "gfx950,gfx1200,gfx942:sramecc+:xnack-"),
        ("EMULATOR_INTEGRATED", "0,1,0"),
        ("EMULATOR_FAIL_CALL", "1"),
    ]) {
        let answer = Session::new().table(numbers(1000)).agree(SORT).await;
        let devices = Vec::from_iter(answer.report.devices);
        assert!(devices[0].starts_with("hip:3"), "{devices:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_pinned_slot_is_enough_and_none_is_a_fallback() {
    if in_fresh_process_with(&[("EMULATOR_PINNED", "0")]) {
        let session = Session::new().auto_from(1).small_device();
        let session = session.table(numbers(12_000));
        let answer = session.run(SORT).await;
        session.check_order(SORT, &answer).await;
        assert_eq!(answer.gpu_and_cpu_rows(), (0, 12_000));
        let emulator = Emulator::load();
        emulator.set("set_pinned", 3 << 20);
        session.set("gpu_sort.mode", "require").agree(SORT).await;
        assert_eq!(emulator.get("pinned_bytes"), 2 << 20);
    }
}
