//! Gives the batches of a column the same dictionaries, so that a sort leaves those as they are.
//!
//! Equal dictionaries become one. Ordered ones that differ are merged, keeping the order of each:
//! `[low, high]` and `[low, mid, high]` give `[low, mid, high]`.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};

use super::download::{gather, with_keys};
use crate::keys::{holds_type, rewrite};

type Result<T> = std::result::Result<T, ArrowError>;

/// Gives one column of `batches` the same dictionaries where it can. After an error none has changed.
pub(crate) fn share_dictionaries(
    batches: &mut [RecordBatch],
    field: &FieldRef,
    column: usize,
) -> Result<()> {
    let is_dictionary = |inner: &DataType| matches!(inner, DataType::Dictionary(..));
    if batches.len() < 2 || !holds_type(field.data_type(), is_dictionary) {
        return Ok(());
    }
    let mut categories = Categories::new(Arc::clone(field));
    for batch in &*batches {
        categories.note(batch.column(column))?;
    }
    let recoded = batches.iter().map(|batch| categories.recode(batch, column));
    let recoded: Vec<_> = recoded.collect::<Result<_>>()?;
    batches.clone_from_slice(&recoded);
    Ok(())
}

/// The dictionaries that have been seen in one column, at any depth.
pub(crate) struct Categories {
    field: FieldRef,
    /// One for each dictionary in the column's type, depth first.
    nodes: Vec<Node>,
}

impl Categories {
    pub fn new(field: FieldRef) -> Self {
        let nodes = Vec::new();
        Self { field, nodes }
    }

    pub fn note(&mut self, array: &ArrayRef) -> Result<()> {
        let noted = self.each_dictionary(array, |node, dictionary| {
            node.note(dictionary.as_any_dictionary().values());
            Ok(Arc::clone(dictionary))
        });
        noted.map(drop)
    }

    /// The same values, with `column` over the common dictionaries of all that were noted.
    pub fn recode(&mut self, batch: &RecordBatch, column: usize) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        columns[column] = self.each_dictionary(&columns[column], Node::recode)?;
        RecordBatch::try_new(batch.schema(), columns)
    }

    fn each_dictionary(
        &mut self,
        array: &ArrayRef,
        visit: impl Fn(&mut Node, &ArrayRef) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let mut next = 0;
        rewrite(&self.field, array, &mut |field, array| {
            let Some(is_ordered) = field.dict_is_ordered() else {
                return Ok(None);
            };
            if next == self.nodes.len() {
                self.nodes.push(Node {
                    is_ordered,
                    ..Node::default()
                });
            }
            next += 1;
            visit(&mut self.nodes[next - 1], array).map(Some)
        })
    }
}

#[derive(Default)]
struct Node {
    is_ordered: bool,
    /// Each differs from the one before it.
    dictionaries: Vec<ArrayRef>,
    /// All of them as one, once that has been asked for. The inner `None` says that they disagree.
    common: Option<Option<ArrayRef>>,
    /// The last dictionary that was recoded, and the new keys of its values unless they stay.
    /// Slices of one array come in a row, and so cost nothing more.
    last: Option<(ArrayData, Option<UInt64Array>)>,
}

impl Node {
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
                let new_keys = (!stay).then(|| find(dictionary.values(), &common));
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

/// The index of each of `values` in `dictionary`.
fn find(values: &ArrayRef, dictionary: &ArrayRef) -> Result<UInt64Array> {
    let rows = encode(&[values, dictionary])?;
    let keys: HashMap<_, _> = rows[1].iter().zip(0u64..).collect();
    let key_of = |(index, row)| match keys.get(&row) {
        None if values.is_valid(index) => Err(ArrowError::ComputeError(
            "a value is in none of its column's dictionaries".into(),
        )),
        key => Ok(key.copied()),
    };
    rows[0].iter().enumerate().map(key_of).collect()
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
