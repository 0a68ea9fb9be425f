//! Finishes deep ties with a merge sort that compares whole keys. Few sorts need it, and the first compiles it.

use arrow::datatypes::{DataType, Field as ArrowField};

use super::kernels::RowOrder;
use crate::Result;
use crate::columns::DeviceTable;
use crate::device::{DeviceBuffer, Proof, Stream};
use crate::keys::{Field, FloatOrder, Key};
use crate::primitives::{Comparator, MergeSort, Segments, Sort};

const ROW_COMPARATOR: &str = "#include \"arrow/row_comparator.h\"\n";

#[cfg(any(test, feature = "commands"))]
pub(crate) fn comparator_program(target: &crate::device::Target) -> crate::device::Program {
    // SAFETY: it never runs.
    let comparator = unsafe {
        Comparator::<u32>::from_source(ROW_COMPARATOR, &<RowOrder as bytemuck::Zeroable>::zeroed())
    };
    MergeSort::by(&comparator).program(target, 4, 0).0
}

/// Sorts each of the `ties` in `order` by these fields of its rows.
pub(super) fn sort_ties(
    stream: &Stream,
    table: &DeviceTable,
    fields: &[Field],
    ties: &Segments,
    order: &mut DeviceBuffer<u32>,
) -> Result<()> {
    let proof = Proof::of_comparator(stream.device())?;
    if !proof.is_on_record()? {
        proof.settle(passes_self_test(stream)?)?;
    }
    sort(stream, table, fields, ties, order)
}

fn sort(
    stream: &Stream,
    table: &DeviceTable,
    fields: &[Field],
    ties: &Segments,
    order: &mut DeviceBuffer<u32>,
) -> Result<()> {
    let fields = stream.upload(fields)?;
    // SAFETY: the comparator reads the table at row numbers, and both outlive the queueing.
    let comparator = unsafe {
        Comparator::<u32>::from_source(ROW_COMPARATOR, &RowOrder::new(stream, table, &fields)?)
    };
    MergeSort::by(&comparator)
        .segments(ties)
        .sort_keys(stream, order)
}

/// Sorts a few rows, and more than a block holds, by a key that falls as their numbers rise.
fn passes_self_test(stream: &Stream) -> Result<bool> {
    const FEW: u32 = 10;
    const ROWS: u32 = 10_000;
    let values = stream.upload(&Vec::from_iter((0..ROWS).rev()))?.cast()?;
    let field = ArrowField::new("", DataType::UInt32, false).into();
    let table = DeviceTable::of_values(stream, &field, values, ROWS as usize)?;
    let key = Key {
        column: 0,
        data_type: DataType::UInt32,
        options: Default::default(),
        floats: FloatOrder::Total,
    };
    // SAFETY: the two segments lie side by side within the rows.
    let ties =
        unsafe { Segments::new_unchecked(stream.upload(&[0, FEW])?, stream.upload(&[FEW, ROWS])?) };
    let shuffled = (0..ROWS - FEW).map(|row| FEW + row * 7919 % (ROWS - FEW));
    let mut order = stream.upload(&Vec::from_iter((0..FEW).chain(shuffled)))?;
    sort(stream, &table, &key.fields(0), &ties, &mut order)?;
    Ok(stream
        .download(&order)?
        .into_iter()
        .eq((0..FEW).rev().chain((FEW..ROWS).rev())))
}
