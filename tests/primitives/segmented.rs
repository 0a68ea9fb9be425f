//! The segmented radix and merge sorts.

use datafusion_gpu_sort::primitives::{Comparator, MergeSort, RadixSort, Segments, Sort};
use rand::Rng;

use crate::data::{DIRECTIONS, Spread, around, directed, lay_out, rng};
use crate::harness::{Case, FORMS, Form, segments, stream, tuning};

/// Lengths on each side of the limits of the warp, block and device classes, among many short ones.
fn every_class() -> Vec<usize> {
    let tuning = tuning::<u64, u32>();
    let (leaf, merge) = (tuning.leaf.tile(), tuning.merge.tile());
    let mut lengths = around([1, 32, 48, 64, 128, 256, leaf, merge, 2 * merge, 4 * merge]);
    let mut rng = rng(5);
    lengths.extend((0..2000).map(|_| rng.random_range(0..12)));
    lengths.extend((0..50).map(|_| rng.random_range(100..130)));
    lengths.push(5 * leaf as usize);
    lengths
}

#[test]
fn radix_sorts_every_class_and_leaves_the_gaps() {
    let (ranges, len) = lay_out(every_class());
    let segments = segments(&ranges);
    for (index, spread) in Spread::ALL.into_iter().enumerate() {
        let (direction, form) = (DIRECTIONS[index % 2], FORMS[index % 3]);
        let case = Case::segmented(
            spread.keys(len),
            &ranges,
            directed(direction, f64::total_cmp),
        );
        let sort = RadixSort::new().direction(direction).segments(&segments);
        case.check_pairs::<u32>(&sort, form, form);
        if index < 3 {
            case.check_keys(&sort, form);
            case.check_indices(&sort, form);
            case.check_pairs::<[u16; 3]>(&sort, form, form);
        }
    }
}

#[test]
fn radix_sorts_segments_by_a_bit_range() {
    let (ranges, len) = lay_out(every_class());
    let segments = segments(&ranges);
    for (bits, form) in [5..5, 4..9, 7..32].into_iter().zip(FORMS) {
        let digits = |key: &u32| (u64::from(*key) % (1 << bits.end)) >> bits.start;
        let case = Case::segmented(Spread::Uniform.keys(len), &ranges, |a, b| {
            digits(a).cmp(&digits(b))
        });
        case.check_indices(
            &RadixSort::new().bits(bits.clone()).segments(&segments),
            form,
        );
    }
}

#[test]
fn merge_sorts_every_class_and_leaves_the_gaps() {
    let (ranges, len) = lay_out(every_class());
    let (segments, order) = (segments(&ranges), Comparator::natural());
    let sort = MergeSort::by(&order).segments(&segments);
    for (spread, form) in [Spread::Uniform, Spread::SixteenValues, Spread::Reversed]
        .into_iter()
        .zip(FORMS)
    {
        let case = Case::segmented(spread.keys(len), &ranges, u64::cmp);
        case.check_pairs::<u32>(&sort, form, form);
        case.check_indices(&sort, form);
        case.check_pairs::<u8>(&sort, form, form);
    }
}

#[test]
fn sorts_each_class_when_it_is_the_longest() {
    let tuning = tuning::<u64, u32>();
    let order = Comparator::natural();
    for longest in around([1, 48, 128, 256, tuning.leaf.tile(), tuning.merge.tile()]) {
        let (ranges, len) = lay_out([longest; 3]);
        let segments = segments(&ranges);
        let case = Case::segmented(Spread::Repeats.keys(len), &ranges, u64::cmp);
        case.check_indices(&RadixSort::new().segments(&segments), Form::Copy);
        case.check_indices(&MergeSort::by(&order).segments(&segments), Form::Copy);
    }
}

#[test]
fn sorts_many_tiny_segments_beside_a_long_one() {
    let (ranges, len) =
        lay_out((0..150_000).map(|index| if index == 777 { 100_000 } else { index % 4 }));
    let segments = segments(&ranges);
    let case = Case::segmented(Spread::Uniform.keys(len), &ranges, u64::cmp);
    case.check_indices(&RadixSort::new().segments(&segments), Form::Double);
    case.check_indices(
        &MergeSort::by(&Comparator::natural()).segments(&segments),
        Form::Double,
    );
}

#[test]
fn streams_take_turns_and_buffers_may_drop_while_a_sort_is_queued() {
    let [first, second, third] = [(); 3].map(|()| stream());
    let (ranges, len) = lay_out([3, 100, 2_000, 20_000]);
    let mut expected = Spread::Uniform.keys::<u64>(len);
    let (input, mut output) = (first.upload(&expected).unwrap(), first.zeroed(len).unwrap());
    let segments = segments(&ranges);
    first.copy(&input, &mut output).unwrap();
    RadixSort::new()
        .segments(&segments)
        .sort_keys(&second, (&input, &mut output))
        .unwrap();

    // These take and clear the memory of the input, the spare and the segments.
    drop((input, segments));
    let _reused = [len, len, 1, 1, 1].map(|len| third.zeroed::<u64>(len).unwrap());
    third.synchronize().unwrap();
    for range in ranges {
        expected[range].sort();
    }
    assert!(third.download(&output).unwrap() == expected);
}

#[test]
fn no_segments_leave_everything_alone() {
    let segments = segments(&[]);
    let case = Case::segmented(Spread::Uniform.keys(100), &[], u64::cmp);
    case.check_indices(&RadixSort::new().segments(&segments), Form::InPlace);
    case.check_indices(
        &MergeSort::by(&Comparator::natural()).segments(&segments),
        Form::Copy,
    );
}

#[test]
fn unchecked_segments_sort_like_checked_ones() {
    let stream = stream();
    for lengths in [every_class(), vec![3, 0, 200]] {
        let (ranges, len) = lay_out(lengths);
        let (begins, ends): (Vec<_>, Vec<_>) = ranges
            .iter()
            .map(|range| (range.start as u32, range.end as u32))
            .unzip();
        // SAFETY: the ranges are apart, and inside `len` items.
        let segments = unsafe {
            Segments::new_unchecked(
                stream.upload(&begins).unwrap(),
                stream.upload(&ends).unwrap(),
            )
        };
        let case = Case::segmented(Spread::Repeats.keys(len), &ranges, u64::cmp);
        case.check_indices(&RadixSort::new().segments(&segments), Form::Double);
        case.check_indices(
            &MergeSort::by(&Comparator::natural()).segments(&segments),
            Form::Double,
        );
    }
}
