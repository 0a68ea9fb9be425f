//! Sizes that only a large GPU can take, and the scratch memory of a sort.

use std::sync::Arc;

use datafusion_gpu_sort::Error;
use datafusion_gpu_sort::device::{DeviceBuffer, MemoryMeter, Program, Stream};
use datafusion_gpu_sort::primitives::{
    Comparator, Direction, DoubleBuffer, MAX_ITEMS, MergeSort, RadixSort, Segments, Sort, is_sorted,
};

use crate::data::{Spread, lay_out};
use crate::harness::{emulated, segments, stream, tuning};

const KERNELS: &str = r#"
#include "device/span.h"

// Distinct places get distinct keys.
DEVICE u32 key_of(u32 place) { return (place ^ place >> 15) * 2654435761u; }

KERNEL(256) fill(u32* keys, u64 count) {
    for_each_in_grid(count, [&](u64 place) { keys[place] = key_of(u32(place)); });
}

// Counts the keys that are not that of their index, or that repeat.
KERNEL(256) count_faults(const u32* keys, const u32* indices, u64 count, u32* faults) {
    for_each_in_grid(count, [&](u64 place) {
        const bool repeats = place > 0 && keys[place] == keys[place - 1];
        if (repeats || indices[place] >= count || keys[place] != key_of(indices[place])) atomicAdd(faults, 1u);
    });
}"#;

fn check_max_items(stream: &Stream, sort: &impl Sort<u32>) {
    let module = stream.device().load(&Program::new(KERNELS)).unwrap();
    let [mut keys, mut indices, mut faults]: [DeviceBuffer<u32>; 3] =
        [MAX_ITEMS, MAX_ITEMS, 1].map(|len| stream.zeroed(len).unwrap());
    let [keys_at, indices_at, faults_at] =
        [&mut keys, &mut indices, &mut faults].map(|buffer| buffer.write_on(stream).unwrap());
    let count = MAX_ITEMS as u64;
    // SAFETY: the buffer has `count` items.
    unsafe {
        stream.launch(
            &module.kernel("fill").unwrap(),
            4096,
            256,
            0,
            &[&keys_at, &count],
        )
    }
    .unwrap();
    sort.sort_with_indices(stream, &mut keys, &mut indices)
        .unwrap();
    let kernel = module.kernel("count_faults").unwrap();
    // SAFETY: keys and indices have `count` items.
    unsafe {
        stream.launch(
            &kernel,
            4096,
            256,
            0,
            &[&keys_at, &indices_at, &count, &faults_at],
        )
    }
    .unwrap();
    assert!(is_sorted(stream, &keys, Direction::Ascending).unwrap());
    assert_eq!(stream.download(&faults).unwrap(), [0]);
}

#[test]
#[ignore = "needs a GPU with 68 GB"]
fn sorts_the_most_items() {
    let stream = stream();
    let whole = Segments::from_ranges(&stream, [0..MAX_ITEMS as u64, 5..5]).unwrap();
    check_max_items(&stream, &RadixSort::new());
    check_max_items(&stream, &RadixSort::new().segments(&whole));
    check_max_items(&stream, &MergeSort::by(&Comparator::natural()));
}

fn scratch_bytes(sort: &impl Sort<u64>, len: usize) -> usize {
    let (stream, meter) = (stream(), Arc::new(MemoryMeter::new(None)));
    let mut keys = DoubleBuffer::new(stream.zeroed(len).unwrap(), stream.zeroed(len).unwrap());
    let mut indices = DoubleBuffer::new(stream.zeroed(len).unwrap(), stream.zeroed(len).unwrap());
    sort.sort_with_indices(&stream.metered(&meter), &mut keys, &mut indices)
        .unwrap();
    meter.peak()
}

#[test]
fn double_buffers_need_about_a_byte_an_item_of_scratch() {
    let (ranges, len) = lay_out([2; 5_000].into_iter().chain([200_000]));
    let (segments, order) = (segments(&ranges), Comparator::natural());
    // Smaller leaves make longer work lists.
    let has_small_leaves = tuning::<u64, u32>().leaf.tile() <= 2048;
    let radix_bytes = 1..if has_small_leaves { len * 3 / 2 } else { len };
    assert!(radix_bytes.contains(&scratch_bytes(&RadixSort::new(), len)));
    assert!(radix_bytes.contains(&scratch_bytes(&RadixSort::new().segments(&segments), len)));
    assert!((1..len).contains(&scratch_bytes(
        &MergeSort::by(&order).segments(&segments),
        len
    )));
}

#[test]
fn emulated_lack_of_memory_leaves_the_data_alone() {
    emulated("EMULATOR_MEMORY", "4000000", || {
        let stream = stream();
        let (keys, values) = (
            Spread::Uniform.keys::<u32>(140_000),
            Spread::Uniform.keys::<u16>(140_000),
        );
        let (mut device_keys, mut device_values) = (
            stream.upload(&keys).unwrap(),
            stream.upload(&values).unwrap(),
        );
        // With each buffer that is freed the sort gets further, until it has all that it needs.
        let mut hoard: Vec<_> = std::iter::from_fn(|| stream.zeroed::<u8>(32 << 10).ok()).collect();
        let hoarded = hoard.len();
        while let Err(error) =
            RadixSort::new().sort_pairs(&stream, &mut device_keys, &mut device_values)
        {
            assert!(matches!(error, Error::DeviceMemory(_)), "{error}");
            assert!(stream.download(&device_keys).unwrap() == keys);
            assert!(stream.download(&device_values).unwrap() == values);
            hoard.pop().unwrap();
        }
        assert!(hoarded - hoard.len() > 50);
        assert!(is_sorted(&stream, &device_keys, Direction::Ascending).unwrap());
    });
}
