//! Bad arguments give typed errors, and leave the data as it was.

use std::ops::Range;

use datafusion_gpu_sort::device::{Device, DeviceBuffer, DeviceSelector, Stream};
use datafusion_gpu_sort::primitives::{
    BlockAlgorithm, Comparator, Decomposer, DoubleBuffer, InvalidSort, Layout, MAX_ITEMS,
    MergeSort, RadixSort, Segments, Shape, Sort, TileSort, Tuning,
};
use datafusion_gpu_sort::{Error, Result};

use crate::harness::{emulated, segments, stream, tuning, wave};

const KEYS: [u32; 4] = [4, 3, 2, 1];

fn error_of(call: impl FnOnce(&Stream, &mut DeviceBuffer<u32>) -> Result<()>) -> Error {
    let stream = stream();
    let mut keys = stream.upload(&KEYS).unwrap();
    let error = call(&stream, &mut keys).unwrap_err();
    assert_eq!(stream.download(&keys).unwrap(), KEYS);
    error
}

fn invalid(error: Error) -> InvalidSort {
    match error {
        Error::InvalidSort(reason) => reason,
        other => panic!("another error: {other}"),
    }
}

fn refusal_of(sort: &impl Sort<u32>) -> InvalidSort {
    invalid(error_of(|stream, keys| sort.sort_keys(stream, keys)))
}

#[test]
fn unequal_lengths() {
    let (sort, short) = (RadixSort::new(), || stream().zeroed::<u32>(3).unwrap());
    let errors = [
        error_of(|stream, keys| sort.sort_pairs(stream, keys, &mut short())),
        error_of(|stream, keys| sort.sort_with_indices(stream, keys, &mut short())),
        error_of(|stream, keys| sort.sort_keys(stream, (&*keys, &mut short()))),
        error_of(|stream, keys| {
            sort.sort_pairs(
                stream,
                keys,
                &mut DoubleBuffer::new(stream.zeroed(4)?, short()),
            )
        }),
        error_of(|stream, _| {
            Segments::new(stream, &stream.zeroed(4)?, &stream.zeroed(3)?).map(drop)
        }),
    ];
    for error in errors {
        assert_eq!(
            invalid(error),
            InvalidSort::UnequalLengths {
                expected: 4,
                found: 3
            }
        );
    }
}

#[test]
fn a_bad_bit_range_or_field() {
    for bits in [0..33, 33..33, Range { start: 9, end: 8 }] {
        assert_eq!(
            refusal_of(&RadixSort::new().bits(bits.clone())),
            InvalidSort::BitRange { bits, key_bits: 32 }
        );
    }
    let first = || Decomposer::<u32>::new().field_at::<u8>(0);
    for key in [
        first().field_at::<u16>(3),
        first().field_at::<u8>(usize::MAX),
        first().field(|_| &7u8),
    ] {
        assert_eq!(
            refusal_of(&RadixSort::by(key)),
            InvalidSort::FieldOutside(1)
        );
    }
}

#[test]
fn a_bad_selector() {
    let stream = stream();
    let mut pair = DoubleBuffer::new(stream.upload(&KEYS).unwrap(), stream.zeroed(4).unwrap());
    assert_eq!(
        invalid(pair.select(2).unwrap_err()),
        InvalidSort::Selector(2)
    );
    assert_eq!(stream.download(pair.current()).unwrap(), KEYS);
}

#[test]
fn segments_that_overlap_or_run_backwards() {
    let refusal = |ranges: &[(u64, u64)]| {
        let made = Segments::from_ranges(&stream(), ranges.iter().map(|&(begin, end)| begin..end));
        made.err().map(invalid)
    };
    assert_eq!(
        refusal(&[(5, 9), (0, 6)]),
        Some(InvalidSort::OverlappingSegment(0))
    );
    assert_eq!(
        refusal(&[(0, 2), (0, 2)]),
        Some(InvalidSort::OverlappingSegment(1))
    );
    assert_eq!(
        refusal(&[(0, 9), (2, 2), (4, 5)]),
        Some(InvalidSort::OverlappingSegment(2))
    );
    assert_eq!(
        refusal(&[(0, 1), (3, 2)]),
        Some(InvalidSort::MalformedSegment(1))
    );
    assert_eq!(
        refusal(&[(1 << 32, (1 << 32) + 1)]),
        Some(InvalidSort::MalformedSegment(0))
    );
    assert_eq!(refusal(&[(4, 9), (5, 5), (0, 4), (4, 4)]), None);
}

#[test]
fn segments_that_leave_the_buffer() {
    for ranges in [[0..2, 3..5], [0..4, 5..5]] {
        let segments = segments(&ranges);
        let outside = InvalidSort::SegmentOutside { end: 5, len: 4 };
        assert_eq!(refusal_of(&RadixSort::new().segments(&segments)), outside);
        assert_eq!(
            refusal_of(&MergeSort::by(&Comparator::natural()).segments(&segments)),
            outside
        );
    }
}

#[test]
fn too_many_items() {
    let stream = stream();
    let mut nothings = stream.zeroed::<()>(MAX_ITEMS + 1).unwrap();
    let error = RadixSort::by(Decomposer::new())
        .sort_keys(&stream, &mut nothings)
        .unwrap_err();
    assert_eq!(invalid(error), InvalidSort::TooManyItems(MAX_ITEMS + 1));
}

#[test]
fn shapes_that_the_gpu_cannot_run() {
    let order = Comparator::natural();
    let with_leaf = |leaf| {
        RadixSort::new().tuning(Tuning {
            leaf,
            ..tuning::<u32, ()>()
        })
    };
    let with_merge = |merge| {
        MergeSort::by(&order).tuning(Tuning {
            merge,
            ..tuning::<u32, ()>()
        })
    };
    let wide_values = |stream: &Stream, keys: &mut DeviceBuffer<u32>| {
        TileSort::in_blocks(&order, BlockAlgorithm::Merge, 1024, 7).sort_pairs(
            stream,
            keys,
            &mut stream.zeroed::<u64>(4)?,
        )
    };
    let refusals = [
        invalid(error_of(wide_values)),
        refusal_of(&TileSort::in_blocks(
            &order,
            BlockAlgorithm::Merge,
            1024,
            12,
        )),
        refusal_of(&with_merge(Shape::new(wave(), 7, 1))),
        refusal_of(&with_merge(Shape::new(1024, 8, 1))),
        refusal_of(&TileSort::in_warps(&order, Layout::Blocked, 3, 1)),
        refusal_of(&TileSort::in_warps(&order, Layout::Blocked, 2 * wave(), 1)),
        refusal_of(&TileSort::in_blocks(&order, BlockAlgorithm::Merge, 1025, 1)),
        refusal_of(&TileSort::in_blocks(&order, BlockAlgorithm::Merge, 64, 0)),
        refusal_of(&with_leaf(Shape::new(128, 8, 1))),
        refusal_of(&with_leaf(Shape::new(256, 9, 1))),
        refusal_of(&RadixSort::new().tuning(Tuning {
            scatter: Shape::new(1024, 60, 1),
            ..tuning::<u32, ()>()
        })),
    ];
    assert!(
        refusals
            .iter()
            .all(|reason| matches!(reason, InvalidSort::Shape(_))),
        "{refusals:?}"
    );
}

#[test]
fn a_comparator_that_does_not_compile_gives_the_compilers_message() {
    for (key, body, message) in [
        ("u32", "a < no_such_name", "no_such_name"),
        ("u64", "a < b", "Key differs in size"),
    ] {
        let source = format!(
            "using Key = {key}; struct Arguments {{}};
             DEVICE bool less(const Key& a, const Key& b, const Arguments&) {{ return {body}; }}"
        );
        // SAFETY: it does not compile.
        let order = unsafe { Comparator::from_source(&source, &()) };
        let error = error_of(|stream, keys| MergeSort::by(&order).sort_keys(stream, keys));
        assert!(
            matches!(&error, Error::Compile(log) if log.contains(message)),
            "{error}"
        );
    }
}

fn check_buffers_of_another_device() {
    let other = Device::open_all(&DeviceSelector::Auto).unwrap()[1]
        .stream()
        .unwrap();
    let foreign_segments = Segments::from_ranges(&other, [0..2, 2..4]).unwrap();
    let sort = RadixSort::new();
    let errors = [
        error_of(|_, keys| sort.sort_keys(&other, keys)),
        error_of(|stream, keys| sort.sort_pairs(stream, keys, &mut other.zeroed::<u32>(4)?)),
        error_of(|stream, keys| sort.sort_keys(stream, (&other.zeroed(4)?, keys))),
        error_of(|stream, keys| {
            sort.clone()
                .segments(&foreign_segments)
                .sort_keys(stream, keys)
        }),
    ];
    assert!(
        errors
            .iter()
            .all(|error| matches!(error, Error::WrongDevice { .. })),
        "{errors:?}"
    );
}

#[test]
fn emulated_buffers_of_another_device() {
    emulated("EMULATOR_DEVICES", "2", check_buffers_of_another_device);
}
