//! Integers cross PCIe as their distance from the smallest of them, in as few bytes as that takes.

use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use bytemuck::Pod;

use crate::device::{bulk_fill, with_wide_vectors};

/// The least and the greatest of some integers, read as signed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Bounds(i64, i64);

impl Bounds {
    /// Those of row numbers and ranks.
    pub const U32: Self = Self(0, u32::MAX as i64);

    /// `None` if the values are not integers, or once it is clear that they need all their bytes.
    pub fn of(data_type: &DataType, values: &[Buffer]) -> Option<Self> {
        if data_type.is_floating() || matches!(data_type, DataType::Interval(_)) {
            return None;
        }
        match data_type.primitive_width()? {
            2 => Self::measure::<i16>(values),
            4 => Self::measure::<i32>(values),
            8 => Self::measure::<i64>(values),
            16 => Self::measure::<i128>(values),
            _ => None,
        }
    }

    fn measure<T: Pod + Ord + TryInto<i64>>(values: &[Buffer]) -> Option<Self> {
        let mut bounds = None::<Self>;
        let arrays = values
            .iter()
            .map(|bytes| bytemuck::cast_slice::<_, T>(bytes));
        for block in arrays.flat_map(|values| values.chunks(2048)) {
            let widen = |(least, greatest): (T, T), &value| (least.min(value), greatest.max(value));
            let (least, greatest) =
                with_wide_vectors(|| block.iter().fold((block[0], block[0]), widen));
            let found = Self(least.try_into().ok()?, greatest.try_into().ok()?);
            let so_far = bounds.map_or(found, |earlier| earlier.union(found));
            so_far.narrowing(size_of::<T>())?;
            bounds = Some(so_far);
        }
        bounds
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    /// Those of indices into `len` values.
    pub fn below(len: usize) -> Self {
        Self(0, len.saturating_sub(1) as i64)
    }

    /// The bytes that a distance from the smallest takes.
    pub fn width(self) -> usize {
        let bits = u64::BITS - self.1.abs_diff(self.0).leading_zeros();
        (bits.div_ceil(8) as usize).next_power_of_two()
    }

    /// `None` unless values of `full_width` bytes fit in fewer.
    pub fn narrowing(self, full_width: usize) -> Option<Narrowing> {
        (self.width() < full_width).then(|| Narrowing {
            base: self.0,
            width: self.width(),
            full_width,
        })
    }
}

/// Each value is `base` plus an unsigned number of `width` bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Narrowing {
    pub base: i64,
    pub width: usize,
    pub full_width: usize,
}

impl Narrowing {
    pub fn narrow(self, full: &[u8], narrow: &mut [u8]) {
        convert(
            (full, self.full_width),
            self.base.wrapping_neg(),
            (narrow, self.width),
        );
    }

    pub fn widen(self, narrow: &[u8], full: &mut [u8]) {
        convert((narrow, self.width), self.base, (full, self.full_width));
    }
}

/// Adds a number to each value of the source, modulo 2^64, and stores it in the target. Each comes
/// with the width of its values.
fn convert(source: (&[u8], usize), addend: i64, target: (&mut [u8], usize)) {
    macro_rules! by_width {
        ($width:expr, $name:ident => $body:expr) => {
            by_width!($width, $name => $body; 1 u8, 2 u16, 4 u32, 8 u64, _ i128)
        };
        ($width:expr, $name:ident => $body:expr; $($bytes:tt $type:ty),*) => {
            match $width {
                $($bytes => {
                    type $name = $type;
                    $body
                })*
            }
        };
    }
    by_width!(source.1, Source => by_width!(target.1, Target => {
        let values: &[Source] = bytemuck::cast_slice(source.0);
        bulk_fill(target.0, |offset, block| {
            let places: &mut [Target] = bytemuck::cast_slice_mut(block);
            let values = &values[offset / size_of::<Target>()..][..places.len()];
            with_wide_vectors(|| {
                for (place, &value) in places.iter_mut().zip(values) {
                    *place = (value as i64).wrapping_add(addend) as Target;
                }
            });
        });
    }));
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::ArrowNativeType;

    use super::*;

    /// The bytes that each value takes in a transfer, if fewer than its own. It must come back whole.
    fn width_of<T: ArrowNativeType>(data_type: &DataType, values: &[T]) -> Option<usize> {
        let full = Buffer::from_slice_ref(values);
        let bounds = Bounds::of(data_type, std::slice::from_ref(&full))?;
        let narrowing = bounds.narrowing(size_of::<T>())?;
        let (mut narrow, mut back) = (vec![0u64; values.len()], vec![0i128; values.len()]);
        let narrow = &mut bytemuck::cast_slice_mut(&mut narrow)[..values.len() * narrowing.width];
        let back = &mut bytemuck::cast_slice_mut(&mut back)[..full.len()];
        narrowing.narrow(&full, narrow);
        narrowing.widen(narrow, back);
        assert_eq!(back, full.as_slice());
        Some(narrowing.width)
    }

    #[test]
    fn the_width_follows_the_spread_and_not_the_size() {
        let widths = [(0, 1), (255, 1), (256, 2), (65_536, 4), ((1 << 32) - 1, 4)];
        for (spread, width) in widths {
            for least in [i64::MIN, -7, i64::MAX - spread] {
                let values = [least + spread, least];
                assert_eq!(width_of(&DataType::Int64, &values), Some(width));
            }
        }
        assert_eq!(width_of(&DataType::Int64, &[0i64, 1 << 32]), None);
        assert_eq!(width_of(&DataType::Int16, &[-128i16, 127]), Some(1));
        assert_eq!(width_of(&DataType::UInt32, &[u32::MAX, 0]), Some(1));
        assert_eq!(width_of(&DataType::UInt32, &[1u32 << 31, 1 << 30]), None);
    }

    #[test]
    fn a_decimal_narrows_only_within_64_bits() {
        let (decimal, top) = (DataType::Decimal128(38, 0), i128::from(i64::MAX));
        assert_eq!(width_of(&decimal, &[-1i128, 1]), Some(1));
        assert_eq!(width_of(&decimal, &[-top - 1, top]), Some(8));
        assert_eq!(width_of(&decimal, &[top, top + 1]), None);
    }
}
