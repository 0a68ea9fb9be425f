//! Weighs the bytes of a row against the link.
//!
//! DataFusion sorts a view column by moving its 16-byte views, and never touches their text. The
//! GPU sends the text up and down. On a slow link that can cost more than the whole sort.

use arrow::array::{Array, AsArray, RecordBatch};

use crate::engine::used_bytes;
use crate::plan::job::{Job, column_index};

/// About what DataFusion's sort and merge take for each byte that they move, on 16 cores.
const STOCK_SECONDS_A_BYTE: f64 = 3e-9;

/// Whether rows like `sample` take longer over a link of `speed` bytes a second than in DataFusion.
pub fn is_too_slow<'a>(
    job: &Job,
    sample: impl Iterator<Item = &'a RecordBatch>,
    speed: f64,
) -> bool {
    let is_key = |column| {
        job.ordering
            .iter()
            .any(|key| column_index(&key.expr) == Some(column))
    };
    let (mut text, mut all) = (0, 0);
    for batch in sample {
        let payload = (0..batch.num_columns()).filter(|&column| !is_key(column));
        text += payload
            .map(|column| text_bytes(batch.column(column)))
            .sum::<usize>();
        all += used_bytes(batch);
    }
    // Under a limit, most rows never cross the link.
    job.fetch.is_none() && 2.0 * text as f64 / speed > (all - text) as f64 * STOCK_SECONDS_A_BYTE
}

fn text_bytes(column: &dyn Array) -> usize {
    let strings = column
        .as_string_view_opt()
        .map(|views| views.total_buffer_bytes_used());
    let binary = column
        .as_binary_view_opt()
        .map(|views| views.total_buffer_bytes_used());
    strings.or(binary).unwrap_or(0)
}
