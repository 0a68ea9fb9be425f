//! Gives the batches of a column the same dictionaries, so that a sort leaves those as they are.
//!
//! Equal dictionaries become one. Ordered ones that differ are merged, keeping the order of each:
//! `[low, high]` and `[low, mid, high]` give `[low, mid, high]`.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};

use super::gather::{gather, with_keys};
use crate::columns::types::{holds_type, rewrite};

type Result<T> = std::result::Result<T, ArrowError>;

/// The arrays of one column, with the same dictionaries where they can have them.
pub(crate) fn with_shared_dictionaries(
    field: &FieldRef,
    arrays: &[ArrayRef],
) -> Result<Vec<ArrayRef>> {
    let is_dictionary = |inner: &DataType| matches!(inner, DataType::Dictionary(..));
    if arrays.len() < 2 || !holds_type(field.data_type(), is_dictionary) {
        return Ok(arrays.to_vec());
    }
    let mut categories = Categories::new(Arc::clone(field));
    arrays.iter().try_for_each(|array| categories.note(array))?;
    arrays
        .iter()
        .map(|array| categories.recode(array))
        .collect()
}

/// `batch`, with `array` in place of one column.
#[cfg(feature = "datafusion")]
pub(crate) fn with_column(
    batch: &arrow::array::RecordBatch,
    column: usize,
    array: ArrayRef,
) -> Result<arrow::array::RecordBatch> {
    let mut columns = batch.columns().to_vec();
    columns[column] = array;
    arrow::array::RecordBatch::try_new(batch.schema(), columns)
}

/// The dictionaries that have been seen in one column, at any depth.
pub(crate) struct Categories {
    field: FieldRef,
    /// One for each dictionary in the column's type, depth first.
    seen: Vec<Seen>,
}

impl Categories {
    pub fn new(field: FieldRef) -> Self {
        let seen = Vec::new();
        Self { field, seen }
    }

    pub fn note(&mut self, array: &ArrayRef) -> Result<()> {
        let noted = self.each_dictionary(array, |seen, dictionary| {
            seen.note(dictionary.as_any_dictionary().values());
            Ok(Arc::clone(dictionary))
        });
        noted.map(drop)
    }

    /// The same values, over the common dictionaries of all that were noted.
    pub fn recode(&mut self, array: &ArrayRef) -> Result<ArrayRef> {
        self.each_dictionary(array, Seen::recode)
    }

    fn each_dictionary(
        &mut self,
        array: &ArrayRef,
        visit: impl Fn(&mut Seen, &ArrayRef) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let mut next = 0;
        rewrite(&self.field, array, &mut |field, array| {
            let Some(is_ordered) = field.dict_is_ordered() else {
                return Ok(None);
            };
            if next == self.seen.len() {
                self.seen.push(Seen {
                    is_ordered,
                    ..Seen::default()
                });
            }
            next += 1;
            visit(&mut self.seen[next - 1], array).map(Some)
        })
    }
}

/// The dictionaries that have been seen at one place in the type.
#[derive(Default)]
struct Seen {
    is_ordered: bool,
    /// Each differs from the one before it.
    dictionaries: Vec<ArrayRef>,
    /// All of them as one, once that has been asked for. The inner `None` says that they disagree.
    common: Option<Option<ArrayRef>>,
    /// The last dictionary that was recoded, and the new keys of its values unless they stay.
    /// Slices of one array come in a row, and so cost nothing more.
    last: Option<(ArrayData, Option<UInt64Array>)>,
}

impl Seen {
    /// With no order to keep, a gather merges only the values that its rows use.
    fn is_left_to_the_gather(&self) -> bool {
        !self.is_ordered && self.dictionaries.len() > 1
    }

    fn note(&mut self, values: &ArrayRef) {
        if values.is_empty() || self.is_left_to_the_gather() {
            return;
        }
        match self.dictionaries.last_mut() {
            Some(last) if are_equal(&last.to_data(), &values.to_data()) => {
                *last = Arc::clone(values)
            }
            _ => {
                self.dictionaries.push(Arc::clone(values));
                (self.common, self.last) = (None, None);
            }
        }
    }

    fn recode(&mut self, array: &ArrayRef) -> Result<ArrayRef> {
        if self.dictionaries.is_empty() || self.is_left_to_the_gather() {
            return Ok(Arc::clone(array));
        }
        let common = match &mut self.common {
            Some(known) => known,
            unknown => unknown.insert(merge_in_order(&self.dictionaries)?),
        };
        let common = common.clone().ok_or_else(|| {
            let fault = "its chunks disagree on the order of its categories";
            ArrowError::InvalidArgumentError(fault.into())
        })?;
        let dictionary = array.as_any_dictionary();
        let values = dictionary.values().to_data();
        let (_, new_keys) = match &mut self.last {
            Some(last) if last.0.ptr_eq(&values) => last,
            other => {
                let stay = values.is_empty() || are_equal(&values, &common.to_data());
                let new_keys = (!stay).then(|| find(&[dictionary.values()], &common));
                other.insert((values, new_keys.transpose()?))
            }
        };
        match new_keys {
            None => Ok(dictionary.with_values(common)),
            Some(new_keys) => {
                let keys = take(new_keys, dictionary.keys(), None)?;
                // SAFETY: the new keys are indices into `common`.
                unsafe { with_keys(array.data_type(), &keys, &common) }
            }
        }
    }
}

fn are_equal(a: &ArrayData, b: &ArrayData) -> bool {
    a.ptr_eq(b) || a == b
}

/// The index in `dictionary` of each value of `arrays`.
pub(super) fn find(arrays: &[&ArrayRef], dictionary: &ArrayRef) -> Result<UInt64Array> {
    let rows = encode(&[&[dictionary], arrays].concat())?;
    let keys: HashMap<_, _> = rows[0].iter().zip(0u64..).collect();
    let values = arrays.iter().zip(&rows[1..]).flat_map(|(array, rows)| {
        let rows = rows.iter().enumerate();
        rows.map(|(index, row)| (row, array.is_valid(index)))
    });
    let key_of = |(row, is_valid)| match keys.get(&row) {
        None if is_valid => Err(ArrowError::ComputeError(
            "a value is in none of its column's dictionaries".into(),
        )),
        key => Ok(key.copied()),
    };
    values.map(key_of).collect()
}

/// Each value once, in an order that agrees with every dictionary, and otherwise as they appear.
/// `None` if there is no such order.
pub(crate) fn merge_in_order(dictionaries: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    if let [only] = dictionaries {
        return Ok(Some(Arc::clone(only)));
    }
    // A topological sort, where each value points to the next in its dictionary.
    #[derive(Default)]
    struct Value {
        origin: (usize, usize),
        successors: Vec<usize>,
        predecessors: usize,
    }
    let encoded = encode(&Vec::from_iter(dictionaries))?;
    let (mut ids, mut values) = (HashMap::new(), Vec::<Value>::new());
    for (source, rows) in encoded.iter().enumerate() {
        let mut previous = None;
        for (index, row) in rows.iter().enumerate() {
            let id = *ids.entry(row).or_insert_with(|| {
                values.push(Value {
                    origin: (source, index),
                    ..Value::default()
                });
                values.len() - 1
            });
            if let Some(previous) = previous.replace(id) {
                values[previous].successors.push(id);
                values[id].predecessors += 1;
            }
        }
    }
    let first = (0..values.len()).filter(|&id| values[id].predecessors == 0);
    let (mut ready, mut picks) = (BinaryHeap::from_iter(first.map(Reverse)), Vec::new());
    while let Some(Reverse(id)) = ready.pop() {
        picks.push(values[id].origin);
        for next in std::mem::take(&mut values[id].successors) {
            values[next].predecessors -= 1;
            ready.extend((values[next].predecessors == 0).then_some(Reverse(next)));
        }
    }
    let sources = Vec::from_iter(dictionaries.iter().map(AsRef::as_ref));
    let is_complete = picks.len() == values.len();
    is_complete.then(|| gather(&sources, &picks)).transpose()
}

fn encode(arrays: &[&ArrayRef]) -> Result<Vec<Rows>> {
    let converter = RowConverter::new(vec![SortField::new(arrays[0].data_type().clone())])?;
    let encode = |array: &&ArrayRef| converter.convert_columns(std::slice::from_ref(*array));
    arrays.iter().map(encode).collect()
}
