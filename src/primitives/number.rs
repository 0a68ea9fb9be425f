//! The number types that sort by themselves, and how their bits are put in order.

use bytemuck::Pod;

use crate::device::kernel_struct;

/// Which way a sort goes. A stable sort keeps the input order of ties in both.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Direction {
    /// Least first.
    #[default]
    Ascending,
    /// Greatest first.
    Descending,
}

/// `i8` to `i64`, `u8` to `u64`, `f32` and `f64`.
///
/// Floats sort as by [`f64::total_cmp`]: -NaN first, -0 before +0, NaN last. Every bit is kept.
pub trait Number: Pod + Sealed {}

pub trait Sealed {
    const FORMAT: Format;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub kind: Kind,
    pub bits: u32,
}

macro_rules! numbers {
    ($kind:ident: $($number:ty),*) => {$(
        impl Number for $number {}
        impl Sealed for $number {
            const FORMAT: Format = Format { kind: Kind::$kind, bits: 8 * size_of::<$number>() as u32 };
        }
    )*};
}

numbers!(Unsigned: u8, u16, u32, u64);
numbers!(Signed: i8, i16, i32, i64);
numbers!(Float: f32, f64);

kernel_struct! {
    /// The masks that turn a number into an unsigned integer of the same order.
    pub(super) struct Encoding as "Encoding" {
        flip: u64,
        flip_if_negative: u64,
    }
}

impl Format {
    pub(super) fn encoding(self, direction: Direction) -> Encoding {
        let sign = 1 << (self.bits - 1);
        let (flip, flip_if_negative) = match self.kind {
            Kind::Unsigned => (0, 0),
            Kind::Signed => (sign, 0),
            Kind::Float => (sign, sign - 1),
        };
        let flip = match direction {
            Direction::Ascending => flip,
            Direction::Descending => flip ^ low_bits(self.bits),
        };
        Encoding {
            flip,
            flip_if_negative,
        }
    }
}

/// A mask of the lowest `count` bits.
pub(super) fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}
