//! Weighs the bytes of a row against the link.
//!
//! The GPU sends all of a row up and down, which on a slow link can cost more than DataFusion's
//! whole sort. View payloads get there first: DataFusion moves their 16-byte views, and never
//! their text. Where rows share that text, as after a join, the copies can also dwarf the input.

use arrow::array::{Array, AsArray, GenericByteViewArray, RecordBatch};
use arrow::datatypes::ByteViewType;

use crate::engine::{copied_text_bytes, used_bytes};

/// DataFusion's sort and merge on 16 cores, at their quickest: this for each row,
const STOCK_SECONDS_A_ROW: f64 = 30e-9;
/// and this for each byte that they move.
const STOCK_SECONDS_A_BYTE: f64 = 1e-9;
/// How many times larger than the input the copies of shared text may make the output.
const MOST_GROWTH: usize = 8;

/// Why rows like `sample` should stay with DataFusion, given a link of `speed` bytes a second.
/// It is for whole sorts: under a limit, most rows never cross the link.
pub fn objection<'a>(
    sample: impl Iterator<Item = &'a RecordBatch>,
    is_key: impl Fn(usize) -> bool,
    speed: f64,
) -> Option<&'static str> {
    let (mut rows, mut text, mut stored_text, mut all) = (0, 0, 0, 0);
    for batch in sample {
        let payload = (0..batch.num_columns()).filter(|&column| !is_key(column));
        for (copied, stored) in payload.filter_map(|column| text_bytes(batch.column(column))) {
            text += copied;
            stored_text += stored;
        }
        rows += batch.num_rows();
        // Less what a batch takes whatever its rows.
        all += used_bytes(batch) - used_bytes(&batch.slice(0, 0));
    }
    let rest = all - text;
    if all > MOST_GROWTH * (rest + stored_text) {
        return Some("rows share long text, which the GPU would copy for each");
    }
    let stock = rows as f64 * STOCK_SECONDS_A_ROW + rest as f64 * STOCK_SECONDS_A_BYTE;
    (2.0 * all as f64 / speed > stock).then_some("the link is too slow for this many bytes a row")
}

/// The text of a view column: with a copy for each row, and at most as it is stored.
fn text_bytes(column: &dyn Array) -> Option<(usize, usize)> {
    fn of<T: ByteViewType>(views: &GenericByteViewArray<T>) -> (usize, usize) {
        let stored: usize = views.data_buffers().iter().map(|buffer| buffer.len()).sum();
        let copied = copied_text_bytes(views);
        (copied, copied.min(stored))
    }
    let strings = column.as_string_view_opt().map(of);
    strings.or_else(|| column.as_binary_view_opt().map(of))
}
