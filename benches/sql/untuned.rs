//! Tables of the kinds that break sorts which were tuned on random numbers.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
    StringViewArray,
};
use arrow::compute::concat_batches;
use arrow::datatypes::Int32Type;
use rand::Rng;
use rand::rngs::SmallRng;

use crate::data::{batches, numbered};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Untuned {
    Sorted,
    Reversed,
    NearlySorted,
    FewValues,
    Zipf,
    MostlyNull,
    Uuids,
    DictionaryKeys,
    EightKeys,
    NestedPayload,
    OnePartition,
    OneBatch,
    HundredColumns,
    KilobyteStrings,
    /// It has a tenth of the rows.
    EqualStrings,
    /// Strings that share their first 10 kB. It has a hundredth of the rows.
    LongPrefix,
}

use Untuned::*;

const EIGHT_KEYS: [&str; 8] = ["k", "c1", "c2", "c3", "c4", "c5", "c6", "c7"];

impl Untuned {
    pub const ALL: [Self; 16] = [
        Sorted,
        Reversed,
        NearlySorted,
        FewValues,
        Zipf,
        MostlyNull,
        Uuids,
        EightKeys,
        NestedPayload,
        OnePartition,
        OneBatch,
        HundredColumns,
        KilobyteStrings,
        EqualStrings,
        LongPrefix,
        DictionaryKeys,
    ];

    pub fn keys(self) -> &'static [&'static str] {
        if self == EightKeys {
            &EIGHT_KEYS
        } else {
            &["k"]
        }
    }

    pub fn generate(self, rows: usize) -> Vec<RecordBatch> {
        let top = rows as i64;
        match self {
            Sorted => integers(rows, |_, row| Some(row)),
            Reversed => integers(rows, |_, row| Some(-row)),
            NearlySorted => integers(rows, |rng, row| {
                Some(if rng.random_bool(0.01) {
                    rng.random_range(0..top)
                } else {
                    row
                })
            }),
            FewValues => integers(rows, |rng, _| {
                Some(rng.random_range(0..16) * 0x0123_4567_89ab_cdef)
            }),
            Zipf => integers(rows, |rng, _| Some((top as f64).powf(rng.random()) as i64)),
            MostlyNull => integers(rows, |rng, _| rng.random_bool(0.05).then(|| rng.random())),
            OnePartition => integers(rows, |rng, _| Some(rng.random())),
            OneBatch => {
                let parts = OnePartition.generate(rows);
                vec![concat_batches(&parts[0].schema(), &parts).unwrap()]
            }
            Uuids => texts(rows, uuid),
            KilobyteStrings => texts(rows, |rng| uuid(rng).repeat(28)),
            EqualStrings => texts(rows / 10, |_| "equal".repeat(20)),
            LongPrefix => texts(rows / 100, |rng| "prefix".repeat(1707) + &uuid(rng)),
            DictionaryKeys => {
                let names = (0..10_000u64)
                    .map(|name| format!("name {:x}", name.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
                let values: ArrayRef = Arc::new(StringArray::from_iter_values(names));
                numbered(rows, |rng, rows| {
                    Arc::new(DictionaryArray::new(
                        below(10_000, rng, rows),
                        values.clone(),
                    ))
                })
            }
            EightKeys => batches(rows, |rng, rows| {
                EIGHT_KEYS.map(|name| (name, Arc::new(below(10, rng, rows.clone())) as ArrayRef))
            }),
            HundredColumns => batches(rows, |rng, rows| {
                let names = (0..100).map(|column| {
                    if column == 0 {
                        "k".into()
                    } else {
                        format!("c{column}")
                    }
                });
                names
                    .map(|name| {
                        (
                            name,
                            Arc::new(below(i32::MAX, rng, rows.clone())) as ArrayRef,
                        )
                    })
                    .collect::<Vec<_>>()
            }),
            NestedPayload => batches(rows, |rng, rows| {
                let lists = rows
                    .clone()
                    .map(|row| Some((0..row % 7).map(move |item| Some((row + item) as i32))));
                let lists: ArrayRef =
                    Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists));
                [
                    ("k", Arc::new(below(i32::MAX, rng, rows)) as ArrayRef),
                    ("v", lists),
                ]
            }),
        }
    }
}

fn integers(
    rows: usize,
    key: impl Fn(&mut SmallRng, i64) -> Option<i64> + Sync,
) -> Vec<RecordBatch> {
    numbered(rows, |rng, rows| {
        Arc::new(rows.map(|row| key(rng, row as i64)).collect::<Int64Array>())
    })
}

fn texts(rows: usize, key: impl Fn(&mut SmallRng) -> String + Sync) -> Vec<RecordBatch> {
    numbered(rows, |rng, rows| {
        Arc::new(StringViewArray::from_iter_values(rows.map(|_| key(rng))))
    })
}

fn below(end: i32, rng: &mut SmallRng, rows: Range<usize>) -> Int32Array {
    Int32Array::from_iter_values(rows.map(|_| rng.random_range(0..end)))
}

fn uuid(rng: &mut SmallRng) -> String {
    let digits = format!("{:032x}", rng.random::<u128>());
    [0..8, 8..12, 12..16, 16..20, 20..32]
        .map(|part| &digits[part])
        .join("-")
}
