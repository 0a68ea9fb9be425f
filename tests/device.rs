//! The device layer, through its public interface.

use std::sync::Arc;

use datafusion_gpu_sort::Error;
use datafusion_gpu_sort::device::{
    Device, DeviceBuffer, DeviceSelector, MemoryMeter, Program, Stream,
};

const ADD: &str = r#"
#include "platform.h"
KERNEL(64) add(const u32* from, u32* to, u32 count) {
    u32 index = blockIdx.x * 64 + threadIdx.x;
    if (index < count) to[index] = from[index] + AMOUNT;
}"#;

fn device() -> Device {
    Device::open(&DeviceSelector::Auto).unwrap()
}

fn add(stream: &Stream, from: &DeviceBuffer<u32>, amount: u32) -> DeviceBuffer<u32> {
    let module = stream
        .device()
        .load(&Program::new(ADD).define("AMOUNT", amount))
        .unwrap();
    let mut to = stream.zeroed(from.len()).unwrap();
    let (source, target) = (from.read_on(stream).unwrap(), to.write_on(stream).unwrap());
    let (kernel, count) = (module.kernel("add").unwrap(), from.len() as u32);
    // SAFETY: the arguments match `add`, which stays below `count`.
    unsafe {
        stream.launch(
            &kernel,
            from.len().div_ceil(64),
            64,
            0,
            &[&source, &target, &count],
        )
    }
    .unwrap();
    to
}

#[test]
fn a_kernel_runs_with_its_defines() {
    let stream = device().stream().unwrap();
    for (len, amount) in [(0, 1), (1, 1), (1000, 7)] {
        let items: Vec<u32> = (0..len).collect();
        let sums = add(&stream, &stream.upload(&items).unwrap(), amount);
        assert_eq!(
            stream.download(&sums).unwrap(),
            (amount..len + amount).collect::<Vec<_>>()
        );
    }
}

#[test]
fn buffers_order_their_use_across_streams_and_outlive_queued_work() {
    let streams = [device().stream().unwrap(), device().stream().unwrap()];
    let mut buffer = streams[0].upload(&[0u32; 5000]).unwrap();
    for step in 0..20 {
        // The old buffer drops with a read queued, and its memory is the next to be handed out.
        buffer = add(&streams[step % 2], &buffer, 1);
    }
    assert_eq!(streams[0].download(&buffer).unwrap(), [20; 5000]);
}

#[test]
fn an_event_outlives_the_stream_that_recorded_it() {
    let record = || device().stream().unwrap().record().unwrap();
    let (start, end) = (record(), record());
    start.synchronize().unwrap();
    end.elapsed_since(&start).unwrap();
}

#[test]
fn a_compile_error_carries_the_compilers_message() {
    let error = device()
        .load(&Program::new("int x = no_such_name;"))
        .err()
        .unwrap();
    assert!(
        matches!(&error, Error::Compile(log) if log.contains("no_such_name")),
        "{error}"
    );
}

#[test]
fn a_meter_counts_what_is_held_at_one_time() {
    let meter = Arc::new(MemoryMeter::default());
    let stream = device().stream().unwrap().metered(&meter);
    let _held = stream.zeroed::<u8>(1 << 20).unwrap();
    drop(stream.zeroed::<u8>(1 << 19).unwrap());
    drop(stream.zeroed::<u8>(1 << 18).unwrap());
    assert_eq!(meter.peak(), 3 << 19);
}

#[test]
fn a_buffer_larger_than_the_gpu_is_refused() {
    let stream = device().stream().unwrap();
    for len in [1 << 50, usize::MAX] {
        assert!(matches!(
            stream.zeroed::<u64>(len),
            Err(Error::DeviceMemory(_))
        ));
    }
}

#[test]
fn a_gpu_that_is_not_there_is_named() {
    let vendor = device()
        .info()
        .id
        .to_string()
        .replace(|c: char| c.is_ascii_digit(), "");
    let error = Device::open(&format!("{vendor}99").parse().unwrap()).unwrap_err();
    assert!(
        error.to_string().contains(&format!("no device {vendor}99")),
        "{error}"
    );
}
