//! The one loop that sorts every key: sort by a word, then sort what still ties by the next.

use std::sync::Arc;

use super::comparator;
use super::kernels::order_kernels;
use super::marks::{Marks, bitmap, bitmap_threads};
use crate::Result;
use crate::columns::{DeviceTable, block_each, blocks_for, thread_each};
use crate::device::{DeviceBuffer, DevicePtr, Stream};
use crate::keys::{Extent, Field, Key, MeasuredKey, Packing, Word};
use crate::primitives::{Number, RadixSort, Segments, Sort, exclusive_scan};

/// Narrower rows take 32-bit words, so that scratch stays within twice the input plus 8 bytes a row.
const ROW_BYTES_FOR_WIDE_WORDS: usize = 11;

/// Row numbers of a table, in the order in which the rows come out.
pub(in crate::engine) struct Permutation(Arc<DeviceBuffer<u32>>);

impl Permutation {
    pub fn new(rows: impl Into<Arc<DeviceBuffer<u32>>>) -> Self {
        Self(rows.into())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn rows(&self) -> Arc<DeviceBuffer<u32>> {
        Arc::clone(&self.0)
    }
}

/// The stable sorted order of all rows.
pub(in crate::engine) fn sort_rows(
    stream: &Stream,
    table: &DeviceTable,
    keys: &[Key],
) -> Result<Permutation> {
    // A key that is null throughout orders nothing.
    let probes = keys
        .iter()
        .filter_map(|key| Some((key, key.probes(table.first_valid_row(key.column)? as u32))));
    let (keys, probes): (Vec<_>, Vec<_>) = probes.unzip();
    let extents = measure(stream, table, &probes.concat())?;
    let mut rest = extents.as_slice();
    let measured = keys.into_iter().zip(&probes).map(|(key, probes)| {
        let extents;
        (extents, rest) = rest.split_at(probes.len());
        MeasuredKey {
            key,
            extents,
            has_nulls: table.has_nulls(key.column),
        }
    });
    let measured: Vec<_> = measured.collect();

    let narrow = Packing::new(&measured, u32::BITS);
    let order = if narrow.words.len() == 1 || table.bytes() < ROW_BYTES_FOR_WIDE_WORDS * table.rows
    {
        sort_by_words::<u32>(stream, table, &narrow)
    } else {
        sort_by_words::<u64>(stream, table, &Packing::new(&measured, u64::BITS))
    };
    order.map(Permutation::new)
}

/// Loads the primitives that a sort by words of type `W` uses.
pub(in crate::engine) fn warm<W: Number>(stream: &Stream) -> Result<()> {
    let (mut words, mut order) = (stream.zeroed::<W>(2)?, stream.zeroed::<u32>(2)?);
    RadixSort::new().sort_with_indices(stream, &mut words, &mut order)?;
    exclusive_scan(stream, &mut order)?;
    stream.synchronize()
}

fn measure(stream: &Stream, table: &DeviceTable, fields: &[Field]) -> Result<Vec<Extent>> {
    let (count, fields) = (fields.len(), stream.upload(fields)?);
    let mut extents = stream.zeroed::<Extent>(count)?;
    let blocks = blocks_for(table.rows).min(16 * stream.device().info().multiprocessors as usize);
    let (from, to) = (fields.read_on(stream)?, extents.write_on(stream)?);
    let (kernels, blocks) = (order_kernels(stream)?, block_each((blocks, count)));
    // SAFETY: there is an extent for each field, and the fields are of the table's columns.
    unsafe { kernels.measure_fields(stream, blocks, table.view, table.rows as u64, from, to) }?;
    stream.download(&extents)
}

fn sort_by_words<W: Number>(
    stream: &Stream,
    table: &DeviceTable,
    packing: &Packing,
) -> Result<DeviceBuffer<u32>> {
    let by = |word: &Word| RadixSort::<W>::new().bits(0..word.bits.max(1));
    let (mut words, mut order) = (
        stream.uninit::<W>(table.rows)?,
        stream.uninit::<u32>(table.rows)?,
    );
    encode(stream, table, &packing.words[0], None, &mut words)?;
    by(&packing.words[0]).sort_with_indices(stream, &mut words, &mut order)?;
    if packing.words.len() == 1 {
        return Ok(order);
    }

    let mut heads = bitmap(stream, table.rows)?;
    for word in &packing.words[1..] {
        let Some(ties) = find_ties(stream, &words, &mut heads)? else {
            return Ok(order);
        };
        encode(stream, table, word, Some((&order, &heads)), &mut words)?;
        by(word)
            .segments(&ties)
            .sort_pairs(stream, &mut words, &mut order)?;
    }
    if !packing.remainder.is_empty()
        && let Some(ties) = find_ties(stream, &words, &mut heads)?
    {
        drop(words);
        comparator::sort_ties(stream, table, &packing.remainder, &ties, &mut order)?;
    }
    Ok(order)
}

/// Fills `words`: for all rows in input order, or, given the order and its heads, for tied rows.
fn encode<W: Number>(
    stream: &Stream,
    table: &DeviceTable,
    word: &Word,
    so_far: Option<(&DeviceBuffer<u32>, &DeviceBuffer<u32>)>,
    words: &mut DeviceBuffer<W>,
) -> Result<()> {
    let slices = stream.upload(&word.slices)?;
    let (order, heads) = match so_far {
        Some((order, heads)) => (order.read_on(stream)?, heads.read_on(stream)?),
        None => (DevicePtr::NULL, DevicePtr::NULL),
    };
    // SAFETY: the words and the order have an item for each row, and the heads a bit more.
    unsafe {
        order_kernels(stream)?.encode_word(
            stream,
            thread_each(table.rows),
            table.view,
            table.rows as u64,
            slices.read_on(stream)?,
            slices.len() as u32,
            order,
            heads,
            words.write_on(stream)?.cast(),
            size_of::<W>() as u32,
        )
    }
}

/// The groups of two or more rows that every word so far leaves equal. It adds to `heads` the first
/// row of each group that the sorted `words` make.
fn find_ties<W: Number>(
    stream: &Stream,
    words: &DeviceBuffer<W>,
    heads: &mut DeviceBuffer<u32>,
) -> Result<Option<Segments>> {
    let rows = words.len();
    let (mut begins, mut ends) = (bitmap(stream, rows)?, bitmap(stream, rows)?);
    let (bits, bitmap_words) = (heads.write_on(stream)?, heads.len());
    let (words, word_bytes) = (words.read_on(stream)?.cast(), size_of::<W>() as u32);
    let (firsts, lasts) = (begins.write_on(stream)?, ends.write_on(stream)?);
    let kernels = order_kernels(stream)?;
    // SAFETY: the three bitmaps have the same length, with a bit for each thread of `mark_heads`.
    unsafe {
        kernels.mark_heads(
            stream,
            bitmap_threads(rows),
            words,
            word_bytes,
            rows as u64,
            bits,
        )?;
        kernels.mark_ties(
            stream,
            thread_each(bitmap_words),
            bits,
            bitmap_words as u64,
            firsts,
            lasts,
        )?;
    }
    let begins = Marks::new(stream, begins)?.positions;
    if begins.is_empty() {
        return Ok(None);
    }
    let ends = Marks::new(stream, ends)?.positions;
    // SAFETY: begins and ends alternate along one bitmap of the rows, so they cannot overlap.
    Ok(Some(unsafe { Segments::new_unchecked(begins, ends) }))
}
