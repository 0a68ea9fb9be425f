//! Compares the PCIe transfers of a sort with DataFusion's whole sort.
//!
//! The GPU sends every byte of a row up and down. That matters most for view payloads, of which
//! DataFusion moves only the 16-byte views. Where rows share their text, as after a join, our
//! copies of it can also be far larger than the input.

use arrow::array::{Array, AsArray, GenericByteViewArray, RecordBatch};
use arrow::datatypes::ByteViewType;

use super::CpuReason;
use crate::engine::{copied_text_bytes, used_bytes};

/// DataFusion's sort and merge on 16 cores, at their quickest: this for each row,
const CPU_SECONDS_PER_ROW: f64 = 30e-9;
/// and this for each byte that they move.
const CPU_SECONDS_PER_BYTE: f64 = 1e-9;
/// How many times larger than the input the copies of shared text may make the output.
const MAX_GROWTH: usize = 8;

/// Why rows like `sample` should stay with DataFusion, given a link of `speed` bytes a second.
/// It is for whole sorts: under a limit, most rows never cross the link.
pub fn for_sample<'a>(
    sample: impl Iterator<Item = &'a RecordBatch>,
    is_key: impl Fn(usize) -> bool,
    speed: f64,
) -> Option<CpuReason> {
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
    if all > MAX_GROWTH * (rest + stored_text) {
        return Some(CpuReason::SharedText);
    }
    let cpu_seconds = rows as f64 * CPU_SECONDS_PER_ROW + rest as f64 * CPU_SECONDS_PER_BYTE;
    (2.0 * all as f64 / speed > cpu_seconds).then_some(CpuReason::SlowTransfer)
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
