//! The order of work, and the checks on copies.

use crate::hip::*;
use crate::isolation::passes;

#[test]
fn a_missing_wait_for_another_stream_reads_garbage() {
    passes(&[], || {
        let (writer, reader, buffer) = (stream_on(0), stream_on(0), allocate(1));
        check(hipMemsetAsync(buffer, 1, 4, writer));
        let written = recorded_event(writer);
        check(hipMemsetAsync(buffer, 2, 4, writer));
        assert_eq!(download(buffer, 1, reader), [0xCDCD_CDCD]);
        check(hipStreamWaitEvent(reader, written, 0));
        assert_eq!(download(buffer, 1, reader), [0x0101_0101]);
    });
}

#[test]
fn pinned_memory_is_read_late_and_pageable_memory_at_once() {
    passes(&[], || {
        let (stream, buffer, mut pinned) = (stream_on(0), allocate(2), 0);
        check(hipHostMalloc(&mut pinned, 4, 0x4000_0000));
        let mut pageable = 0u32;
        let sources = [pinned as *mut u32, &raw mut pageable];
        for (source, target) in sources.into_iter().zip([buffer, buffer + 4]) {
            // SAFETY: both sources hold a word.
            unsafe {
                source.write_volatile(1);
                check(hipMemcpyAsync(target, source as usize, 4, UPLOAD, stream));
                source.write_volatile(2);
            }
        }
        assert_eq!(download(buffer, 2, stream), [2, 1]);
    });
}

#[test]
fn a_bad_copy_is_refused() {
    let (stream, buffer) = (stream_on(0), allocate(4));
    let mut host = [0u32; 8];
    let host = host.as_mut_ptr() as usize;
    check(hipMemcpyAsync(buffer + 4, host, 12, UPLOAD, stream));
    for (to, from, bytes, kind) in [
        (buffer + 4, host, 13, UPLOAD),
        (host, buffer + 16, 1, DOWNLOAD),
        (host, buffer, 4, UPLOAD),
        (buffer, buffer + 4, 8, 3),
    ] {
        assert_eq!(hipMemcpyAsync(to, from, bytes, kind, stream), 1);
    }
    assert_eq!(hipMemsetAsync(buffer, 0, 17, stream), 1);
    assert_eq!(hipFree(buffer + 4), 1);
}

#[test]
fn the_current_gpu_belongs_to_the_thread() {
    passes(&[("EMULATOR_DEVICES", "2")], || {
        let (first_stream, first_buffer) = (stream_on(0), allocate(1));
        assert_eq!(
            std::thread::spawn(|| hipMalloc(&mut 0, 4)).join().unwrap(),
            201
        );
        let (second_stream, second_buffer) = (stream_on(1), allocate(1));
        assert_eq!(hipMemsetAsync(second_buffer, 0, 4, first_stream), 201);
        assert_eq!(hipMemsetAsync(first_buffer, 0, 4, second_stream), 1);
    });
}

#[test]
fn threads_share_a_kernel_and_a_stream() {
    let kernel = Kernel::new("", "__syncthreads(); atomicAdd(out, 1);");
    std::thread::scope(|scope| {
        for (blocks, kernel) in (1..=8).zip(std::iter::repeat(&kernel)) {
            scope.spawn(move || {
                check(hipSetDevice(0));
                (0..10).for_each(|_| assert_eq!(kernel.run(blocks, 1), [blocks * THREADS]));
            });
        }
    });
}

#[test]
fn a_slow_link_shows_between_events() {
    passes(&[("EMULATOR_LINK", "4000")], || {
        let (stream, mut milliseconds) = (stream_on(0), 0.0);
        let start = recorded_event(stream);
        download(allocate(20), 20, stream);
        let stop = recorded_event(stream);
        assert_eq!(hipEventElapsedTime(&mut milliseconds, start, stop), 600);
        check(hipStreamSynchronize(stream));
        check(hipEventElapsedTime(&mut milliseconds, start, stop));
        assert!(milliseconds >= 20.0);
    });
}
