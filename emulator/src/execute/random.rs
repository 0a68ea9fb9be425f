//! The seeded choices of the scheduler.

use std::cell::Cell;

pub struct Random(Cell<u64>);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Cell::new(seed))
    }

    /// SplitMix64, scaled to `0..bound`.
    pub fn below(&self, bound: usize) -> usize {
        let mut bits = self.0.get().wrapping_add(0x9E37_79B9_7F4A_7C15);
        self.0.set(bits);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((u128::from(bits ^ (bits >> 31)) * bound as u128) >> 64) as usize
    }

    /// Each of `0..count` once: from any start, in steps that share no factor with `count`.
    pub fn order(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let mut step = 1 + self.below(count);
        while greatest_common_divisor(step, count) != 1 {
            step -= 1;
        }
        std::iter::successors(Some(self.below(count)), move |index| {
            Some((index + step) % count)
        })
        .take(count)
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}
