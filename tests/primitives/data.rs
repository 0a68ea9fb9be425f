//! Seeded inputs, and the orders that they are checked against.

use std::cmp::Ordering;
use std::ops::Range;

use bytemuck::Pod;
use datafusion_gpu_sort::primitives::{Direction, Number};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, RngCore, SeedableRng};

pub const DIRECTIONS: [Direction; 2] = [Direction::Ascending, Direction::Descending];

pub fn rng(seed: usize) -> StdRng {
    StdRng::seed_from_u64(seed as u64)
}

/// Items whose every bit is random.
pub fn random<T: Pod>(len: usize, seed: usize) -> Vec<T> {
    let mut items = vec![T::zeroed(); len];
    if size_of::<T>() > 0 {
        rng(seed).fill_bytes(bytemuck::cast_slice_mut(&mut items));
    }
    items
}

/// Ways to spread keys. Each takes the radix sort down another path.
#[derive(Debug, Clone, Copy)]
pub enum Spread {
    Uniform,
    Sorted,
    Reversed,
    AllEqual,
    SixteenValues,
    /// Small numbers on both sides of zero.
    NearZero,
    /// Every magnitude is equally likely, so each level leaves a long bucket.
    LogUniform,
    /// A few keys share all their bits.
    Repeats,
    /// A few keys share all but their lowest bits.
    NearRepeats,
    /// Dozens of keys share their top half, and differ in the rest.
    Clusters,
    /// One bit of each byte varies.
    SparseBits,
    /// One key has the top bit, and the rest are small.
    Outlier,
}

impl Spread {
    pub const ALL: [Self; 12] = [
        Self::Uniform,
        Self::Sorted,
        Self::Reversed,
        Self::AllEqual,
        Self::SixteenValues,
        Self::NearZero,
        Self::LogUniform,
        Self::Repeats,
        Self::NearRepeats,
        Self::Clusters,
        Self::SparseBits,
        Self::Outlier,
    ];

    /// Keys of up to eight bytes.
    pub fn keys<K: Pod>(self, len: usize) -> Vec<K> {
        let (mut rng, bits) = (rng(len), 8 * size_of::<K>());
        let scatter = |number: u64| (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let key = |place: usize| {
            let random: u64 = rng.random();
            let word = match self {
                Self::Uniform => random,
                Self::Sorted => place as u64,
                Self::Reversed => (len - place) as u64,
                Self::AllEqual => scatter(0),
                Self::SixteenValues => scatter(random % 16),
                Self::NearZero => (random % 2001).wrapping_sub(1000),
                Self::LogUniform => random >> (64 - bits) >> rng.random_range(0..bits),
                Self::Repeats => scatter(random % (len as u64 / 3 + 1)),
                Self::NearRepeats => scatter(random % (len as u64 / 3 + 1)) ^ (random >> 62),
                Self::Clusters => {
                    scatter(random % (len as u64 / 40 + 1)) ^ (random >> (64 - bits / 2))
                }
                Self::SparseBits => random & 0x1001_8001_0240_0101,
                Self::Outlier => u64::from(place == len / 2) << (bits - 1) | (random % 5000),
            };
            bytemuck::pod_read_unaligned(&word.to_le_bytes()[..size_of::<K>()])
        };
        (0..len).map(key).collect()
    }
}

/// A number with the standard library's total order.
pub trait Ordered: Number {
    fn order(&self, other: &Self) -> Ordering;
}

macro_rules! ordered {
    ($method:ident: $($number:ty),*) => {$(
        impl Ordered for $number {
            fn order(&self, other: &Self) -> Ordering {
                self.$method(other)
            }
        }
    )*};
}

ordered!(cmp: u8, u16, u32, u64, i8, i16, i32, i64);
ordered!(total_cmp: f32, f64);

pub fn directed<K>(
    direction: Direction,
    order: impl Fn(&K, &K) -> Ordering,
) -> impl Fn(&K, &K) -> Ordering {
    move |a, b| match direction {
        Direction::Ascending => order(a, b),
        Direction::Descending => order(b, a),
    }
}

/// Each boundary, and the length on either side of it.
pub fn around(boundaries: impl IntoIterator<Item = u32>) -> Vec<usize> {
    let near = |boundary: u32| boundary as usize - 1..=boundary as usize + 1;
    boundaries.into_iter().flat_map(near).collect()
}

/// Segments of these lengths, shuffled and with some gaps, and the length of a buffer for them.
pub fn lay_out(lengths: impl IntoIterator<Item = usize>) -> (Vec<Range<usize>>, usize) {
    let (mut rng, mut end) = (rng(1), 3);
    let place = |length| {
        let begin = end + rng.random_range(0..8usize).saturating_sub(5);
        end = begin + length;
        begin..end
    };
    let mut ranges: Vec<_> = lengths.into_iter().map(place).collect();
    ranges.shuffle(&mut rng);
    (ranges, end + 2)
}
