//! Weighs the text of view payloads.
//!
//! DataFusion sorts a view column by moving its 16-byte views, and never touches their text. The
//! GPU sends each row's text up and down. On a slow link that can cost more than the whole sort,
//! and where rows share their text, as after a join, the copies can dwarf the input.

use arrow::array::{Array, AsArray, GenericByteViewArray, RecordBatch};
use arrow::datatypes::ByteViewType;

use crate::engine::used_bytes;
use crate::plan::job::{Job, column_index};

/// About what DataFusion's sort and merge take for each byte that they move, on 16 cores.
const STOCK_SECONDS_A_BYTE: f64 = 3e-9;
/// How many times larger than the input the copies of shared text may make the output.
const MOST_GROWTH: usize = 8;

/// Why rows like `sample` should stay with DataFusion, given a link of `speed` bytes a second.
pub fn objection<'a>(
    job: &Job,
    sample: impl Iterator<Item = &'a RecordBatch>,
    speed: f64,
) -> Option<&'static str> {
    // Under a limit, most rows never cross the link.
    if job.fetch.is_some() {
        return None;
    }
    let is_key = |column| {
        job.ordering
            .iter()
            .any(|key| column_index(&key.expr) == Some(column))
    };
    let (mut text, mut stored_text, mut all) = (0, 0, 0);
    for batch in sample {
        let payload = (0..batch.num_columns()).filter(|&column| !is_key(column));
        for (copied, stored) in payload.filter_map(|column| text_bytes(batch.column(column))) {
            text += copied;
            stored_text += stored;
        }
        all += used_bytes(batch);
    }
    let rest = all - text;
    if all > MOST_GROWTH * (rest + stored_text) {
        return Some("rows share long text, which the GPU would copy for each");
    }
    (2.0 * text as f64 / speed > rest as f64 * STOCK_SECONDS_A_BYTE)
        .then_some("the link is too slow for this much text a row")
}

/// The text of a view column: with a copy for each row, and at most as it is stored.
fn text_bytes(column: &dyn Array) -> Option<(usize, usize)> {
    fn of<T: ByteViewType>(views: &GenericByteViewArray<T>) -> (usize, usize) {
        let copied = views.total_buffer_bytes_used();
        let buffers = views.data_buffers().iter().map(|buffer| buffer.len());
        (copied, copied.min(buffers.sum()))
    }
    let strings = column.as_string_view_opt().map(of);
    strings.or_else(|| column.as_binary_view_opt().map(of))
}
