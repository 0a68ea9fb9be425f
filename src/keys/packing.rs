//! Joins the bits that the keys use into words.

use super::field::{Field, FieldKind, Key};
use crate::device::kernel_struct;

/// Each word costs a round of sorting, so ties that go deeper are left to a comparator.
const MAX_WORDS: usize = 10;

kernel_struct! {
    /// The least and greatest value of a field. The minimum is inverted, so zeros mean "no value yet".
    #[derive(Debug)]
    pub(crate) struct Extent as "Extent" {
        inverted_min: u64,
        max: u64,
    }
}

impl Extent {
    fn up_to(max: u64) -> Self {
        Self {
            inverted_min: !0,
            max,
        }
    }

    fn min(self) -> u64 {
        !self.inverted_min
    }

    fn span(self) -> u64 {
        self.max - self.min()
    }
}

/// A key that has a valid row, with the extents of its [probes](Key::probes).
pub(crate) struct MeasuredKey<'a> {
    pub key: &'a Key,
    pub extents: &'a [Extent],
    pub has_nulls: bool,
}

impl MeasuredKey<'_> {
    fn shared_prefix(&self) -> u32 {
        if self.key.is_text() {
            self.extents[0].min() as u32
        } else {
            0
        }
    }

    /// The key's fields with their extents. A text can have very many.
    fn measured_fields(&self) -> Box<dyn Iterator<Item = (Field, Extent)> + '_> {
        let key = self.key;
        if !key.is_text() {
            return Box::new(key.fields(0).into_iter().zip(self.extents.iter().copied()));
        }
        let lengths = self.extents[1];
        let longest = lengths.max as u32;
        let bytes = (self.shared_prefix()..longest)
            .step_by(8)
            .map(move |offset| {
                let size = (longest - offset).min(8);
                (
                    key.field(FieldKind::Text, offset, size),
                    Extent::up_to(u64::MAX >> (64 - 8 * size)),
                )
            });
        Box::new(bytes.chain([(key.field(FieldKind::Length, 0, 0), lengths)]))
    }

    /// The whole code of each field. The first also says whether the row is null.
    fn codes(&self) -> impl Iterator<Item = Slice> + '_ {
        let mut fields = self.measured_fields().peekable();
        // Shifting a text's bytes by one for null would cost the same bit as a field of its own.
        let lacks_room = self.key.is_text()
            || fields
                .peek()
                .is_some_and(|(_, extent)| extent.span() == u64::MAX);
        let presence = (self.key.field(FieldKind::Presence, 0, 0), Extent::up_to(0));
        let fields = (self.has_nulls && lacks_room)
            .then_some(presence)
            .into_iter()
            .chain(fields);
        fields.enumerate().map(|(index, (field, extent))| {
            let options = self.key.options;
            let codes_null = self.has_nulls && index == 0;
            let first_code = u64::from(codes_null && options.nulls_first);
            let last_code = extent.span() + u64::from(codes_null);
            Slice {
                field,
                base: if options.descending {
                    extent.max.wrapping_add(first_code)
                } else {
                    extent.min().wrapping_sub(first_code)
                },
                null_code: if codes_null && !options.nulls_first {
                    last_code
                } else {
                    0
                },
                shift: 0,
                bits: u64::BITS - last_code.leading_zeros(),
            }
        })
    }
}

kernel_struct! {
    /// `bits` bits of a field's code, from bit `shift` up. The code is the value's distance from `base`.
    #[derive(Debug)]
    pub(crate) struct Slice as "Slice" {
        field: Field,
        base: u64,
        null_code: u64,
        shift: u32,
        bits: u32,
    }
}

/// The slices that one round sorts by, most significant first.
#[derive(Debug, Default)]
pub(crate) struct Word {
    pub slices: Vec<Slice>,
    pub bits: u32,
}

/// How to sort by some keys: by each word in turn, then by comparing what remains.
#[derive(Debug)]
pub(crate) struct Packing {
    /// At least one, though it may have no bits.
    pub words: Vec<Word>,
    /// Empty if the words hold all of the keys.
    pub remainder: Vec<Field>,
}

impl Packing {
    pub fn new(keys: &[MeasuredKey<'_>], word_bits: u32) -> Self {
        let mut packing = Self {
            words: vec![Word::default()],
            remainder: Vec::new(),
        };
        let packed = keys
            .iter()
            .take_while(|key| key.codes().all(|code| packing.append(code, word_bits)))
            .count();
        packing.remainder = keys[packed..]
            .iter()
            .flat_map(|key| key.key.fields(key.shared_prefix()))
            .collect();
        packing
    }

    /// Returns whether all of the code fitted.
    fn append(&mut self, code: Slice, word_bits: u32) -> bool {
        let mut left = code.bits;
        while left > 0 {
            let count = self.words.len();
            let word = &mut self.words[count - 1];
            let bits = left.min(word_bits - word.bits);
            if bits > 0 {
                left -= bits;
                word.bits += bits;
                word.slices.push(Slice {
                    shift: left,
                    bits,
                    ..code
                });
            } else if count < MAX_WORDS {
                self.words.push(Word::default());
            } else {
                return false;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use arrow::compute::SortOptions;
    use arrow::datatypes::DataType;

    use super::*;

    /// A type, the least and greatest value of each probe, and whether there are nulls.
    type Column<'a> = (DataType, &'a [(u64, u64)], bool);

    /// The bits of each word, and the number of fields left to compare.
    fn pack(keys: &[Column<'_>]) -> (Vec<u32>, usize) {
        let owned: Vec<_> = keys
            .iter()
            .map(|(data_type, ranges, has_nulls)| {
                let key = Key {
                    column: 0,
                    data_type: data_type.clone(),
                    options: SortOptions::default(),
                    floats: crate::keys::FloatOrder::Total,
                };
                let extents: Vec<_> = ranges
                    .iter()
                    .map(|&(min, max)| Extent {
                        inverted_min: !min,
                        max,
                    })
                    .collect();
                (key, extents, *has_nulls)
            })
            .collect();
        let measured: Vec<_> = owned
            .iter()
            .map(|(key, extents, has_nulls)| MeasuredKey {
                key,
                extents,
                has_nulls: *has_nulls,
            })
            .collect();
        let packing = Packing::new(&measured, 64);
        (
            packing.words.iter().map(|word| word.bits).collect(),
            packing.remainder.len(),
        )
    }

    #[test]
    fn only_bits_that_vary_are_kept() {
        let keys = [
            (DataType::Int64, &[(1000, 1255)][..], false),
            (DataType::Int32, &[(7, 7)], false),
        ];
        assert_eq!(pack(&keys), (vec![8], 0));
    }

    #[test]
    fn null_takes_a_bit_only_where_no_code_is_free() {
        assert_eq!(
            pack(&[(DataType::UInt64, &[(1, u64::MAX)], true)]),
            (vec![64], 0)
        );
        assert_eq!(
            pack(&[(DataType::UInt64, &[(0, u64::MAX)], true)]),
            (vec![64, 1], 0)
        );
    }

    #[test]
    fn a_text_starts_after_its_shared_prefix() {
        assert_eq!(
            pack(&[(DataType::Utf8, &[(10_000, 10_003), (10_000, 10_003)], false)]),
            (vec![26], 0)
        );
    }

    #[test]
    fn a_long_text_and_the_keys_after_it_go_to_the_comparator() {
        let keys = [
            (DataType::Utf8, &[(0, 0), (0, 1 << 30)][..], false),
            (DataType::Int8, &[(0, 9)], false),
        ];
        assert_eq!(pack(&keys), (vec![64; MAX_WORDS], 2));
    }
}
