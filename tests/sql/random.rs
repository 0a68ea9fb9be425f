//! Seeded random arrays of any type: sliced, with ties, edge values and garbage under the nulls.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryArray, BooleanArray, Int64Array, NullArray, make_array,
};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

pub fn fixed_width_types() -> Vec<DataType> {
    use DataType::*;
    use TimeUnit::*;
    let integers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];
    let others = [Null, Boolean, Float16, Float32, Float64];
    let decimals = [
        Decimal32(9, 2),
        Decimal64(18, 2),
        Decimal128(38, 4),
        Decimal256(76, 0),
    ];
    let times = [
        Date32,
        Date64,
        Time32(Second),
        Time64(Nanosecond),
        Duration(Microsecond),
    ];
    let timestamps = [
        Timestamp(Second, None),
        Timestamp(Nanosecond, Some("+02:00".into())),
    ];
    let intervals = [
        IntervalUnit::YearMonth,
        IntervalUnit::DayTime,
        IntervalUnit::MonthDayNano,
    ];
    [
        &integers[..],
        &others,
        &decimals,
        &times,
        &timestamps,
        &intervals.map(Interval),
    ]
    .concat()
}

pub fn byte_types() -> Vec<DataType> {
    use DataType::*;
    let fixed = [FixedSizeBinary(3), FixedSizeBinary(21)];
    [
        &[Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView][..],
        &fixed,
    ]
    .concat()
}

pub fn encoded_types() -> Vec<DataType> {
    use DataType::*;
    let dictionary = |key, value| Dictionary(Box::new(key), Box::new(value));
    let runs = |end, value| {
        let ends = Field::new("run_ends", end, false);
        RunEndEncoded(ends.into(), Field::new("values", value, true).into())
    };
    vec![
        dictionary(Int32, Utf8),
        dictionary(UInt16, Float64),
        dictionary(Int64, Utf8View),
        runs(Int32, Utf8),
        runs(Int64, Float32),
    ]
}

pub fn nested_types() -> Vec<DataType> {
    use DataType::*;
    let item = |data_type| Arc::new(Field::new_list_field(data_type, true));
    let pair = |a, b| Struct(vec![Field::new("a", a, true), Field::new("b", b, true)].into());
    let (key, value) = (
        Field::new("key", Utf8, false),
        Field::new("value", Int16, true),
    );
    vec![
        List(item(Int32)),
        LargeList(item(Utf8)),
        ListView(item(Int8)),
        FixedSizeList(item(Float32), 2),
        List(item(List(item(Boolean)))),
        pair(Int8, Utf8View),
        pair(List(item(Float64)), pair(Boolean, Binary)),
        Field::new_map("", "entries", key, value, false, true)
            .data_type()
            .clone(),
    ]
}

/// Encodings inside nested types, and the other way round.
pub fn layered_types() -> Vec<DataType> {
    use DataType::*;
    let field = |name, data_type| Arc::new(Field::new(name, data_type, true));
    let dictionary = |value| Dictionary(Box::new(Int32), Box::new(value));
    let runs = |value| {
        let ends = Field::new("run_ends", Int16, false);
        RunEndEncoded(ends.into(), field("values", value))
    };
    vec![
        List(field("item", dictionary(Utf8))),
        ListView(field("item", dictionary(Utf8View))),
        Struct([field("a", dictionary(Int8)), field("b", runs(Utf8))].into()),
        dictionary(Boolean),
        runs(dictionary(Utf8)),
        runs(List(field("item", Utf8View))),
    ]
}

pub fn all_types() -> Vec<DataType> {
    [
        fixed_width_types(),
        byte_types(),
        encoded_types(),
        nested_types(),
    ]
    .concat()
}

/// How the values of one column are spread, in all its batches.
#[derive(Clone, Debug)]
pub struct Spread {
    distinct: u64,
    nulls: f64,
    /// Numbers are small, so that most of their bits do not vary.
    narrow: bool,
    /// The length of what all strings start with.
    prefix: usize,
}

impl Spread {
    pub fn random(rng: &mut StdRng) -> Self {
        Self {
            distinct: *[1, 3, 40, 40, u64::MAX].choose(rng).unwrap(),
            nulls: *[0.0, 0.0, 0.1, 0.1, 0.9].choose(rng).unwrap(),
            narrow: rng.random_bool(0.3),
            prefix: *[0, 0, 7, 8, 12, 70].choose(rng).unwrap(),
        }
    }

    pub fn array(&self, data_type: &DataType, len: usize, rng: &mut StdRng) -> ArrayRef {
        let skipped = rng.random_range(0..10);
        let mut array = self.valid(data_type, skipped + len, rng);
        if self.nulls > 0.0 && !matches!(data_type, DataType::Null | DataType::RunEndEncoded(..)) {
            let hidden = (0..array.len()).map(|_| rng.random_bool(self.nulls));
            array = nullif(&array, &BooleanArray::from(Vec::from_iter(hidden))).unwrap();
        }
        array.slice(skipped, len)
    }

    fn valid(&self, data_type: &DataType, len: usize, rng: &mut StdRng) -> ArrayRef {
        use DataType::*;
        let data = ArrayData::builder(data_type.clone()).len(len);
        let child = |field: &Field, len, rng: &mut StdRng| match field.is_nullable() {
            true => self.array(field.data_type(), len, rng).to_data(),
            false => self.valid(field.data_type(), len, rng).to_data(),
        };
        let data = match data_type {
            Null => return Arc::new(NullArray::new(len)),
            Boolean => {
                let values = (0..len).map(|_| self.pick(rng).random::<bool>());
                return Arc::new(BooleanArray::from(Vec::from_iter(values)));
            }
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => {
                let values = (0..len).map(|_| self.text(rng));
                return cast(&BinaryArray::from_iter_values(values), data_type).unwrap();
            }
            Dictionary(key, value) => {
                let size = rng.random_range(1..20);
                let keys = (0..len).map(|_| rng.random_range(0..size));
                data.add_buffer(integers(keys, key).buffers()[0].clone())
                    .add_child_data(self.array(value, size, rng).to_data())
            }
            RunEndEncoded(end, value) => {
                let ends: Vec<_> = (1..=len).filter(|&n| n == len || rng.random()).collect();
                let values = child(value, ends.len(), rng);
                data.child_data(vec![integers(ends.into_iter(), end.data_type()), values])
            }
            List(item) | LargeList(item) | Map(item, _) => {
                let (offsets, items) = offsets(len, matches!(data_type, LargeList(_)), rng);
                data.add_buffer(offsets)
                    .add_child_data(child(item, items, rng))
            }
            ListView(item) => {
                return cast(&self.valid(&List(item.clone()), len, rng), data_type).unwrap();
            }
            FixedSizeList(item, size) => {
                data.add_child_data(child(item, len * *size as usize, rng))
            }
            Struct(fields) => data.child_data(fields.iter().map(|f| child(f, len, rng)).collect()),
            FixedSizeBinary(width) => data.add_buffer(self.numbers(*width as usize, len, rng)),
            _ => data.add_buffer(self.numbers(data_type.primitive_width().unwrap(), len, rng)),
        };
        make_array(data.build().unwrap())
    }

    /// A generator for one of the column's distinct values.
    fn pick(&self, rng: &mut StdRng) -> rand::rngs::SmallRng {
        SeedableRng::seed_from_u64(rng.random_range(0..self.distinct))
    }

    fn numbers(&self, width: usize, len: usize, rng: &mut StdRng) -> Buffer {
        let mut buffer = MutableBuffer::from_len_zeroed(width * len);
        for bytes in buffer.chunks_mut(width) {
            let mut rng = self.pick(rng);
            if self.narrow {
                bytes.fill(*[0, 0, 0, 0xff].choose(&mut rng).unwrap());
                bytes[0] = rng.random();
            } else if rng.random() {
                // The extremes of the integers, and both zeros and both NaNs of the floats.
                bytes.fill(*[0, 0xff].choose(&mut rng).unwrap());
                bytes[width - 1] = *[0, 0x7f, 0x80, 0xff].choose(&mut rng).unwrap();
            } else {
                rng.fill(bytes);
            }
        }
        buffer.into()
    }

    fn text(&self, rng: &mut StdRng) -> String {
        let mut rng = self.pick(rng);
        let longest = *[2, 10, 40].choose(&mut rng).unwrap();
        let len = rng.random_range(0..=longest);
        let letters = (0..len).map(|_| ['\0', 'a', 'a', 'b', 'é'].choose(&mut rng).unwrap());
        "p".repeat(self.prefix) + &String::from_iter(letters)
    }
}

fn integers(values: impl Iterator<Item = usize>, data_type: &DataType) -> ArrayData {
    let values = Int64Array::from_iter_values(values.map(|value| value as i64));
    cast(&values, data_type).unwrap().to_data()
}

/// The offsets of `len` short lists, and how many items they hold.
fn offsets(len: usize, large: bool, rng: &mut StdRng) -> (Buffer, usize) {
    let mut offsets = vec![0];
    for list in 0..len {
        offsets.push(offsets[list] + rng.random_range(0..4));
    }
    let width = if large {
        DataType::Int64
    } else {
        DataType::Int32
    };
    let items = offsets[len];
    (
        integers(offsets.into_iter(), &width).buffers()[0].clone(),
        items,
    )
}
