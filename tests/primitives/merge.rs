//! The device-wide merge sort, and comparators from source.

use std::collections::HashSet;

use datafusion_gpu_sort::primitives::{
    BlockAlgorithm, Comparator, Direction, MergeSort, Shape, Sort, TileSort, Tuning,
};

use crate::data::{Spread, around, directed, lay_out, random};
use crate::harness::{Case, FORMS, Form, segments, stream, tuning};

#[test]
fn sorts_at_every_boundary() {
    let shape = tuning::<u64, u32>().merge;
    let (order, tile) = (Comparator::natural(), shape.tile());
    let boundaries = [
        1,
        shape.items,
        2 * shape.items,
        tile / 2,
        tile,
        2 * tile,
        3 * tile,
        4 * tile,
        8 * tile,
    ];
    for (len, form) in around(boundaries).into_iter().zip(FORMS.iter().cycle()) {
        Case::new(Spread::Repeats.keys(len), u64::cmp).check_pairs::<u32>(
            &MergeSort::by(&order),
            *form,
            *form,
        );
    }
}

#[test]
fn sorts_on_each_side_of_the_length_that_gets_a_launch_for_its_splits() {
    // Small tiles keep the length small on a large GPU.
    let merge = Shape::new(128, 3, 1);
    let tuning = Tuning {
        merge,
        ..tuning::<u64, u32>()
    };
    let boundary = 32 * stream().device().info().multiprocessors * merge.tile();
    for len in [boundary, boundary + 1] {
        let case = Case::new(Spread::Repeats.keys(len as usize), u64::cmp);
        case.check_indices(
            &MergeSort::by(&Comparator::natural()).tuning(tuning),
            Form::Double,
        );
    }
}

#[test]
fn is_stable_for_every_spread() {
    let order = Comparator::natural();
    for (spread, form) in Spread::ALL.into_iter().zip(FORMS.iter().cycle()) {
        let case = Case::new(
            spread.keys(25_053),
            directed(Direction::Descending, f64::total_cmp),
        );
        case.check_indices(
            &MergeSort::by(&order).direction(Direction::Descending),
            *form,
        );
    }
}

#[test]
fn sorts_keys_alone_and_with_wide_values() {
    for (len, form) in [53, 30_000, 200_003].into_iter().zip(FORMS) {
        Case::new(random(len, 1), f32::total_cmp)
            .check_keys(&MergeSort::by(&Comparator::natural()), form);
        Case::new(random(len, 2), i8::cmp).check_pairs::<u64>(
            &MergeSort::by(&Comparator::natural()),
            form,
            form,
        );
    }
}

#[test]
fn a_comparator_reads_a_buffer_through_its_arguments() {
    const BY_TABLE: &str = "
        using Key = u32;
        struct Arguments { const u16* table; };
        DEVICE bool less(const Key& a, const Key& b, const Arguments& with) { return with.table[a] < with.table[b]; }";
    let stream = stream();
    for seed in [1, 2] {
        let table = random::<u16>(20_000, seed);
        let on_device = stream.upload(&table).unwrap();
        // SAFETY: every key is a place in the table, which is written already and outlives the sort.
        let order =
            unsafe { Comparator::from_source(BY_TABLE, &on_device.read_on(&stream).unwrap()) };
        let case = Case::new((0..20_000u32).rev().collect(), |&a, &b| {
            table[a as usize].cmp(&table[b as usize])
        });
        case.check_keys(&MergeSort::by(&order), Form::InPlace);
    }
}

fn check_struct_keys<const WORDS: usize>() {
    let source = format!(
        "struct Key {{ u32 words[{WORDS}]; }};
         using Arguments = u32;
         DEVICE bool less(const Key& a, const Key& b, const Arguments& mask) {{ return (a.words[2] & mask) < (b.words[2] & mask); }}"
    );
    // SAFETY: the source reads nothing but its parameters.
    let order = unsafe { Comparator::<[u32; WORDS]>::from_source(&source, &0xff0u32) };
    let by_mask = |a: &[u32; WORDS], b: &[u32; WORDS]| (a[2] & 0xff0).cmp(&(b[2] & 0xff0));
    let (ranges, len) = lay_out([0, 1, 20, 90, 900, 9_000]);
    let segments = segments(&ranges);
    for form in FORMS {
        Case::new(random(len, 1), by_mask).check_pairs::<u32>(&MergeSort::by(&order), form, form);
        Case::segmented(random(len, 1), &ranges, by_mask)
            .check_indices(&MergeSort::by(&order).segments(&segments), form);
    }
}

#[test]
fn sorts_structs_that_move_and_structs_too_wide_to() {
    check_struct_keys::<4>();
    check_struct_keys::<5>();
}

#[test]
fn an_inconsistent_comparator_sees_and_returns_only_the_input() {
    // It answers by a hash, or always the same, and counts the keys that are not of the input.
    const ERRATIC: &str = "
        using Key = u32;
        struct Arguments { u32* strangers; u64 truths; };
        DEVICE bool less(const Key& a, const Key& b, const Arguments& with) {
            if (a >> 20 != 0xabc || b >> 20 != 0xabc) atomicAdd(with.strangers, 1u);
            return with.truths >> ((a * 2654435761u + b * 40503u) >> 26) & 1;
        }";
    let stream = stream();
    let (ranges, len) = lay_out([2, 17, 48, 100, 500, 130_000]);
    let segments = segments(&ranges);
    let input: Vec<_> = (0..len as u32).map(|place| 0xabc << 20 | place).collect();
    let known: HashSet<_> = input.iter().collect();
    let mut strangers = stream.zeroed::<u32>(1).unwrap();
    for truths in [0x9e37_79b9_7f4a_7c15, u64::MAX, 1] {
        let arguments = [strangers.write_on(&stream).unwrap().address(), truths];
        // SAFETY: the source touches only the counter, which outlives the sorts.
        let order = unsafe { Comparator::from_source(ERRATIC, &arguments) };
        let mut results = [(); 3].map(|()| stream.upload(&input).unwrap());
        MergeSort::by(&order)
            .sort_keys(&stream, &mut results[0])
            .unwrap();
        MergeSort::by(&order)
            .segments(&segments)
            .sort_keys(&stream, &mut results[1])
            .unwrap();
        TileSort::in_blocks(&order, BlockAlgorithm::Bitonic, 192, 3)
            .sort_keys(&stream, &mut results[2])
            .unwrap();
        for result in &results {
            assert!(
                stream
                    .download(result)
                    .unwrap()
                    .iter()
                    .all(|key| known.contains(key))
            );
        }
    }
    assert_eq!(stream.download(&strangers).unwrap(), [0]);
}

#[test]
fn a_comparator_may_use_the_names_that_the_layout_checks_are_built_from() {
    const SOURCE: &str = "
        #define COUNT 1
        #define Type u32
        #define ABI_OFFSET 0
        namespace abi { struct Pointer {}; }
        struct Array {};
        struct Job {};
        struct Tile {};
        using Key = Type;
        struct Arguments {};
        DEVICE bool less(const Key& a, const Key& b, const Arguments&) { return a < b; }";
    // SAFETY: the source reads nothing but its parameters.
    let order = unsafe { Comparator::from_source(SOURCE, &()) };
    let stream = stream();
    let mut keys = stream.upload(&[3u32, 1, 2]).unwrap();
    MergeSort::by(&order).sort_keys(&stream, &mut keys).unwrap();
    assert_eq!(stream.download(&keys).unwrap(), [1, 2, 3]);
}
