//! The device-wide radix sort of numbers.

use datafusion_gpu_sort::primitives::{
    Direction, DoubleBuffer, RadixSort, Shape, Sort, Tuning, count_out_of_order, is_sorted, sort,
};

use crate::data::{DIRECTIONS, Ordered, Spread, around, directed, random};
use crate::harness::{Case, FORMS, Form, stream, tuning, wave};

/// The longest buffer that is sorted as leaves and merged, and a length that is split by digits.
const MERGED: u32 = 1 << 17;
const SPLIT: usize = MERGED as usize + 53;

#[test]
fn sorts_at_every_boundary() {
    let tuning = tuning::<u64, u32>();
    let (leaf, tile) = (tuning.leaf.tile(), tuning.scatter.tile());
    let whole_tiles = (MERGED + 2).next_multiple_of(tile);
    let boundaries = [
        1,
        tuning.leaf.items,
        wave(),
        tuning.leaf.threads,
        leaf,
        2 * leaf,
        8 * leaf,
        9 * leaf,
        MERGED,
        whole_tiles,
    ];
    for (len, form) in around(boundaries).into_iter().zip(FORMS.iter().cycle()) {
        Case::new(Spread::Repeats.keys(len), u64::cmp).check_pairs::<u32>(
            &RadixSort::new(),
            *form,
            *form,
        );
    }
}

fn check_every_spread<K: Ordered>() {
    let leaf = tuning::<K, u32>().leaf.tile() as usize;
    for (index, spread) in Spread::ALL.into_iter().enumerate() {
        for (len, direction) in [2 * leaf + 900, SPLIT]
            .into_iter()
            .zip(DIRECTIONS.into_iter().cycle().skip(index))
        {
            println!("{spread:?}");
            let case = Case::new(spread.keys(len), directed(direction, K::order));
            case.check_indices(&RadixSort::new().direction(direction), FORMS[index % 3]);
        }
    }
}

#[test]
fn is_stable_for_every_spread_of_64_bit_keys() {
    check_every_spread::<i64>();
    check_every_spread::<f64>();
}

#[test]
fn is_stable_for_every_spread_of_32_bit_keys() {
    check_every_spread::<u32>();
    check_every_spread::<f32>();
}

#[test]
fn is_stable_for_every_spread_of_narrow_keys() {
    check_every_spread::<i8>();
    check_every_spread::<u16>();
}

#[test]
fn sorts_with_shapes_that_tuning_may_pick() {
    for (scatter, leaf) in [
        (Shape::new(768, 16, 1), Shape::new(256, 16, 3)),
        (Shape::new(256, 24, 2), Shape::new(384, 16, 2)),
        (Shape::new(384, 20, 2), Shape::new(384, 8, 4)),
    ] {
        let sort = RadixSort::new().tuning(Tuning {
            scatter,
            leaf,
            ..tuning::<u32, u32>()
        });
        for spread in Spread::ALL {
            let case = Case::new(spread.keys(2 * leaf.tile() as usize + 53), u32::cmp);
            case.check_indices(&sort, Form::InPlace);
        }
        Case::new(Spread::LogUniform.keys(SPLIT), u32::cmp).check_indices(&sort, Form::Copy);
    }
}

#[test]
fn sorts_a_million_items_in_chunks_of_several_tiles() {
    for spread in [Spread::Uniform, Spread::LogUniform] {
        let case = Case::new(spread.keys((1 << 20) + 123), u64::cmp);
        case.check_pairs::<u32>(&RadixSort::new(), Form::Double, Form::Double);
    }
}

#[test]
fn sorts_narrow_numbers_after_a_survey_and_after_a_second_count() {
    for len in [(1 << 22) - 1, 1 << 22] {
        let keys = random::<u32>(len, 1).iter().map(|key| key >> 5).collect();
        Case::new(keys, u32::cmp).check_keys(&RadixSort::new(), Form::InPlace);
    }
}

#[test]
fn sorts_by_a_bit_range_of_the_encoded_key() {
    let encode = |key: &f64| key.to_bits() ^ if key.is_sign_negative() { !0 } else { 1 << 63 };
    let ranges = [
        0..0,
        64..64,
        0..1,
        63..64,
        3..11,
        3..12,
        1..64,
        20..64,
        30..47,
        0..63,
    ];
    for (index, bits) in ranges.into_iter().enumerate() {
        let digits = |key: &f64| (u128::from(encode(key)) % (1 << bits.end)) >> bits.start;
        for (len, direction) in [SPLIT, 9_000].into_iter().zip(DIRECTIONS) {
            let case = Case::new(
                random(len, index),
                directed(direction, |a, b| digits(a).cmp(&digits(b))),
            );
            let sort = RadixSort::new().bits(bits.clone()).direction(direction);
            case.check_pairs::<u32>(&sort, FORMS[index % 3], FORMS[index % 3]);
        }
    }
}

#[test]
fn takes_keys_and_values_in_any_two_forms() {
    for (bits, len) in [(8, SPLIT), (32, 9_000)] {
        let low = |key: &u32| key << (32 - bits);
        let case = Case::new(random(len, 1), |a, b| low(a).cmp(&low(b)));
        let sort = RadixSort::new().bits(0..bits);
        for key_form in FORMS {
            case.check_keys(&sort, key_form);
            case.check_indices(&sort, key_form);
            for value_form in FORMS {
                case.check_pairs::<u32>(&sort, key_form, value_form);
                case.check_pairs::<[u8; 3]>(&sort, key_form, value_form);
            }
        }
    }
}

#[test]
fn moves_values_of_any_size() {
    for (len, form) in [0, 100, SPLIT].into_iter().zip(FORMS) {
        let (case, sort) = (
            Case::new(Spread::Repeats.keys(len), u32::cmp),
            RadixSort::new(),
        );
        case.check_pairs::<()>(&sort, form, form);
        case.check_pairs::<u8>(&sort, form, form);
        case.check_pairs::<i16>(&sort, form, form);
        case.check_pairs::<f64>(&sort, form, form);
        case.check_pairs::<[u32; 3]>(&sort, form, form);
        case.check_pairs::<[u64; 5]>(&sort, form, form);
    }
}

#[test]
fn one_digit_switches_the_selector_instead_of_copying() {
    let stream = stream();
    let mut keys = DoubleBuffer::new(
        stream.upload(&random::<u32>(SPLIT, 1)).unwrap(),
        stream.zeroed(SPLIT).unwrap(),
    );
    RadixSort::new()
        .bits(0..8)
        .sort_keys(&stream, &mut keys)
        .unwrap();
    assert_eq!(keys.selector(), 1);
    let sorted = stream.download(&keys.into_current()).unwrap();
    assert!(sorted.is_sorted_by_key(|key| *key as u8));
}

#[test]
fn special_floats_keep_their_order_and_bits_at_every_size() {
    let payload = f32::from_bits(0x7fc0_1234);
    let special = [
        f32::NAN,
        0.0,
        -f32::NAN,
        -0.0,
        payload,
        -payload,
        f32::INFINITY,
        f32::NEG_INFINITY,
        1e-45,
    ];
    for len in [50, 500, 50_000, 500_000] {
        let mut keys: Vec<_> = (0..len).map(|place| place as f32 - 20.0).collect();
        keys.splice(7..7, special);
        Case::new(keys, f32::total_cmp).check_keys(&RadixSort::new(), Form::InPlace);
    }
}

fn check_sort_and_is_sorted<K: Ordered>() {
    let (stream, mut keys) = (stream(), random::<K>(10_000, 2));
    let descents = keys
        .windows(2)
        .filter(|pair| pair[0].order(&pair[1]).is_gt())
        .count();
    let counted = count_out_of_order(
        &stream,
        &stream.upload(&keys).unwrap(),
        Direction::Ascending,
    )
    .unwrap();
    assert_eq!(stream.download(&counted).unwrap(), [descents as u64]);

    let is = |keys: &[K], direction| {
        is_sorted(&stream, &stream.upload(keys).unwrap(), direction).unwrap()
    };
    let mut sorted = stream.upload(&keys).unwrap();
    sort(&stream, &mut sorted).unwrap();
    keys.sort_by(K::order);
    assert!(
        stream
            .download(&sorted)
            .unwrap()
            .iter()
            .zip(&keys)
            .all(|(a, b)| a.order(b).is_eq())
    );
    assert!(is(&keys, Direction::Ascending) && !is(&keys, Direction::Descending));
    keys.reverse();
    assert!(
        is(&keys, Direction::Descending)
            && is(&keys[..1], Direction::Ascending)
            && is(&[], Direction::Ascending)
    );
    keys.push(keys[0]);
    assert!(!is(&keys, Direction::Descending));
}

#[test]
fn sort_and_is_sorted_agree_with_the_host_for_every_type() {
    check_sort_and_is_sorted::<i8>();
    check_sort_and_is_sorted::<u8>();
    check_sort_and_is_sorted::<i16>();
    check_sort_and_is_sorted::<u16>();
    check_sort_and_is_sorted::<i32>();
    check_sort_and_is_sorted::<u32>();
    check_sort_and_is_sorted::<f32>();
    check_sort_and_is_sorted::<i64>();
    check_sort_and_is_sorted::<u64>();
    check_sort_and_is_sorted::<f64>();
}
