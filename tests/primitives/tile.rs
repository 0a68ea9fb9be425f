//! The warp and block sorts.

use std::ops::Range;

use datafusion_gpu_sort::primitives::{
    BlockAlgorithm, Comparator, Direction, Layout, Sort, TileSort,
};

use crate::data::{Spread, around, directed, random};
use crate::harness::{Case, FORMS, Form, stream, wave};

fn tiles(len: usize, tile: u32) -> Vec<Range<usize>> {
    (0..len)
        .step_by(tile as usize)
        .map(|begin| begin..len.min(begin + tile as usize))
        .collect()
}

/// Lengths that end in every kind of partial tile.
fn lengths(threads: u32, items: u32) -> Vec<usize> {
    let tile = threads * items;
    around([1, items, tile.div_ceil(2), tile, 3 * tile + tile / 3, 2_000])
}

/// Checks a sort that need not be stable: exactly for distinct keys, and by its contents for ties.
fn check_unstable(sort: &TileSort<u64>, threads: u32, items: u32) {
    let (stream, tile) = (stream(), threads * items);
    for (len, form) in lengths(threads, items)
        .into_iter()
        .zip(FORMS.iter().cycle())
    {
        Case::segmented(random(len, len), &tiles(len, tile), u64::cmp)
            .check_pairs::<u32>(sort, *form, *form);

        let input = Spread::SixteenValues.keys::<u64>(len);
        let (mut keys, mut places) = (stream.upload(&input).unwrap(), stream.zeroed(len).unwrap());
        sort.sort_with_indices(&stream, &mut keys, &mut places)
            .unwrap();
        let (keys, mut places) = (
            stream.download(&keys).unwrap(),
            stream.download(&places).unwrap(),
        );
        assert!(
            keys.iter()
                .zip(&places)
                .all(|(key, &place)| *key == input[place as usize])
        );
        assert!(keys.chunks(tile as usize).all(<[u64]>::is_sorted));
        places.chunks_mut(tile as usize).for_each(<[u32]>::sort);
        assert!(places.into_iter().eq(0..len as u32));
    }
}

#[test]
fn logical_warps_of_every_width_sort() {
    let order = Comparator::natural();
    let shapes = [
        (1, 5),
        (2, 1),
        (4, 3),
        (8, 4),
        (16, 2),
        (32, 1),
        (wave(), 3),
    ];
    for ((lanes, items), layout) in shapes
        .into_iter()
        .zip([Layout::Striped, Layout::Blocked].iter().cycle())
    {
        check_unstable(
            &TileSort::in_warps(&order, *layout, lanes, items),
            lanes,
            items,
        );
    }
}

#[test]
fn bitonic_and_merge_blocks_of_any_size_sort() {
    let order = Comparator::natural();
    for algorithm in [BlockAlgorithm::Bitonic, BlockAlgorithm::Merge] {
        for (threads, items) in [(53, 3), (192, 4), (1024, 1)] {
            check_unstable(
                &TileSort::in_blocks(&order, algorithm, threads, items),
                threads,
                items,
            );
        }
    }
}

#[test]
fn stable_blocks_keep_the_order_of_ties() {
    const BY_MASK: &str = "
        using Key = u32;
        using Arguments = u32;
        DEVICE bool less(const Key& a, const Key& b, const Arguments& mask) { return (a & mask) < (b & mask); }";
    // SAFETY: the source reads nothing but its parameters.
    let order = unsafe { Comparator::from_source(BY_MASK, &0x70u32) };
    for (threads, items, direction) in [
        (1, 4, Direction::Ascending),
        (100, 1, Direction::Ascending),
        (256, 7, Direction::Descending),
    ] {
        let sort = TileSort::in_blocks(&order, BlockAlgorithm::StableMerge, threads, items)
            .direction(direction);
        for len in lengths(threads, items) {
            let by_mask = directed(direction, |a: &u32, b: &u32| (a & 0x70).cmp(&(b & 0x70)));
            let case = Case::segmented(random(len, len), &tiles(len, threads * items), by_mask);
            case.check_indices(&sort, Form::InPlace);
            case.check_pairs::<[u8; 5]>(&sort, Form::Copy, Form::Double);
        }
    }
}

#[test]
fn warps_sort_narrow_keys_alone_and_descending() {
    let order = Comparator::natural();
    let case = Case::segmented(
        random(1_001, 1),
        &tiles(1_001, 32),
        directed(Direction::Descending, i16::cmp),
    );
    case.check_keys(
        &TileSort::in_warps(&order, Layout::Striped, 8, 4).direction(Direction::Descending),
        Form::Copy,
    );
}
