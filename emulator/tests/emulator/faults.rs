//! The GPUs, limits and failures that a test can ask for.

use crate::hip::*;
use crate::isolation::{dies_saying, passes};

#[test]
fn settings_choose_the_gpus() {
    passes(&[("EMULATOR_DEVICES", "0")], || {
        assert_eq!(
            (emulator_initialized(), hipInit(0), emulator_initialized()),
            (0, 100, 1)
        );
    });
    passes(
        &[
            ("EMULATOR_DEVICES", "3"),
            ("EMULATOR_ARCH", "gfx950,gfx1030"),
        ],
        || {
            assert_eq!([0, 1, 2].map(arch), ["gfx950", "gfx1030", "gfx1030"]);
            assert_eq!(hipSetDevice(3), 101);
        },
    );
    dies_saying(
        &[("EMULATOR_MEMORY", "1GB")],
        "EMULATOR_MEMORY takes",
        || check(hipInit(0)),
    );
}

#[test]
fn memory_is_limited_and_counted() {
    passes(
        &[("EMULATOR_MEMORY", "1000"), ("EMULATOR_PINNED", "0")],
        || {
            check(hipSetDevice(0));
            let first = allocate(200);
            assert_eq!(hipMalloc(&mut 0, 201), 2);
            assert_eq!(hipHostMalloc(&mut 0, 1, 0x4000_0000), 2);
            check(hipFree(first));
            allocate(100);
            assert_eq!(
                (emulator_device_bytes(), emulator_peak_device_bytes()),
                (400, 800)
            );
        },
    );
}

#[test]
fn only_the_chosen_call_fails() {
    passes(&[("EMULATOR_FAIL_CALL", "2")], || {
        check(hipSetDevice(0));
        assert_eq!([(); 3].map(|()| hipMalloc(&mut 0, 4)), [0, 2, 0]);
        emulator_fail_call(3);
        assert_eq!([(); 4].map(|()| hipMalloc(&mut 0, 4)), [0, 0, 2, 0]);
    });
}

#[test]
fn a_sticky_fault_kills_the_gpu_but_frees_still_count() {
    passes(&[], || {
        let (stream, buffer) = (stream_on(0), allocate(1));
        emulator_fail_sticky(1);
        assert_eq!(hipMemsetAsync(buffer, 0, 4, stream), 700);
        assert_eq!(
            (hipStreamSynchronize(stream), hipMalloc(&mut 0, 4)),
            (700, 700)
        );
        assert_eq!((hipFree(buffer), emulator_device_bytes()), (700, 0));
        emulator_revive();
        check(hipStreamSynchronize(stream));
    });
}
