//! Radix sorts of records by a decomposer.

use bytemuck::{Pod, Zeroable};
use datafusion_gpu_sort::primitives::{Decomposer, RadixSort};

use crate::data::{DIRECTIONS, Spread, directed, lay_out, random};
use crate::harness::{Case, FORMS, Form, segments};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    weight: f64,
    id: u32,
    group: i16,
    flag: u8,
    unused: u8,
}

/// Records with ties in every field.
fn records(len: usize) -> Vec<Record> {
    let mut records = random::<Record>(len, len);
    for (record, weight) in records.iter_mut().zip(Spread::SixteenValues.keys(len)) {
        (record.weight, record.group, record.flag) = (weight, record.group % 3, record.flag % 2);
        record.id &= 0x8000_0103;
    }
    records
}

fn key() -> Decomposer<Record> {
    Decomposer::<Record>::new()
        .field(|r| &r.group)
        .field(|r| &r.weight)
        .field(|r| &r.flag)
        .field(|r| &r.id)
}

/// The 120 bits of `key()`.
fn encode(record: &Record) -> u128 {
    let weight = record.weight.to_bits()
        ^ if record.weight.is_sign_negative() {
            !0
        } else {
            1 << 63
        };
    let group = record.group.cast_unsigned() ^ 0x8000;
    u128::from(group) << 104
        | u128::from(weight) << 40
        | u128::from(record.flag) << 32
        | u128::from(record.id)
}

#[test]
fn sorts_by_fields_most_significant_first() {
    let by_fields = |a: &Record, b: &Record| {
        a.group
            .cmp(&b.group)
            .then(a.weight.total_cmp(&b.weight))
            .then((a.flag, a.id).cmp(&(b.flag, b.id)))
    };
    for (index, len) in [0, 1, 53, 5_000, 20_000, 20_001].into_iter().enumerate() {
        let (direction, form) = (DIRECTIONS[index % 2], FORMS[index % 3]);
        let case = Case::new(records(len), directed(direction, by_fields));
        let sort = RadixSort::by(key()).direction(direction);
        case.check_keys(&sort, form);
        case.check_pairs::<u16>(&sort, form, form);
        case.check_indices(&sort, form);
    }
}

#[test]
fn bit_ranges_cross_fields_and_apply_to_segments() {
    let (ranges, len) = lay_out([0, 1, 2, 100, 3_000, 12_000]);
    let segments = segments(&ranges);
    for (index, bits) in [0..120, 9..9, 120..120, 1..33, 31..95, 31..96, 100..120]
        .into_iter()
        .enumerate()
    {
        let (direction, form) = (DIRECTIONS[index % 2], FORMS[index % 3]);
        let digits = |record: &Record| (encode(record) % (1 << bits.end)) >> bits.start;
        let case = Case::segmented(
            records(len),
            &ranges,
            directed(direction, |a, b| digits(a).cmp(&digits(b))),
        );
        let sort = RadixSort::by(key())
            .bits(bits.clone())
            .direction(direction)
            .segments(&segments);
        case.check_pairs::<u64>(&sort, form, form);
    }
}

#[test]
fn fields_are_chosen_at_run_time_and_need_no_alignment() {
    for offset in [0, 1, 7] {
        let field =
            |bytes: &[u8; 11]| bytemuck::pod_read_unaligned::<i32>(&bytes[offset..offset + 4]);
        let case = Case::new(random(9_000, offset), |a, b| field(a).cmp(&field(b)));
        case.check_keys(
            &RadixSort::by(Decomposer::new().field_at::<i32>(offset)),
            Form::Double,
        );
    }
}

#[test]
fn a_word_of_the_key_can_touch_nine_fields() {
    let key = (0..10).fold(Decomposer::new(), Decomposer::field_at::<u8>);
    let digits = |bytes: &[u8; 10]| {
        bytes
            .iter()
            .fold(0u128, |all, byte| all << 8 | u128::from(*byte))
            >> 3
    };
    let keys = random::<[u8; 10]>(9_000, 1)
        .iter()
        .map(|bytes| bytes.map(|byte| byte & 0x0c))
        .collect();
    Case::new(keys, |a, b| digits(a).cmp(&digits(b)))
        .check_keys(&RadixSort::by(key).bits(3..80), Form::InPlace);
}
