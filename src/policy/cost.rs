//! The cost model: the time of DataFusion's sort on so many cores, and that of the GPU's transfers.
//!
//! The GPU's own work is small beside its transfers, and is left out. `docs/performance.md` has the
//! measurements behind the constants.

use arrow::array::RecordBatch;

use super::reason::CpuReason;
use crate::columns::{TextUse, moved_bytes};

/// Seconds that DataFusion takes: `serial` in its one merge, and `parallel` in its sorts together.
struct CpuTime {
    serial: f64,
    parallel: f64,
}

const PER_ROW: CpuTime = CpuTime {
    serial: 28e-9,
    parallel: 88e-9,
};
const PER_BYTE: CpuTime = CpuTime {
    serial: 0.1e-9,
    parallel: 1.4e-9,
};

/// How long DataFusion takes to sort `rows` rows and move `bytes` bytes.
pub(super) fn cpu_seconds(cores: usize, rows: usize, bytes: usize) -> f64 {
    let on_cores = |time: CpuTime| time.serial + time.parallel / cores.max(1) as f64;
    rows as f64 * on_cores(PER_ROW) + bytes as f64 * on_cores(PER_BYTE)
}

/// What the two sides have to work with.
#[derive(Clone, Copy)]
pub struct Machine {
    /// The cores that DataFusion would sort on.
    pub cores: usize,
    /// Bytes a second over PCIe.
    pub transfer_speed: f64,
    /// Under a memory limit, the long text of views goes to the GPU too.
    pub has_memory_limit: bool,
}

/// Why rows like `sample` should stay with DataFusion, if they should. It is for whole sorts: under a
/// limit, most rows are never uploaded.
pub fn for_transfers<'a>(
    sample: impl Iterator<Item = &'a RecordBatch>,
    is_key: impl Fn(usize) -> bool,
    machine: Machine,
) -> Option<CpuReason> {
    let (mut rows, mut cpu_bytes, mut sent_bytes) = (0, 0, 0);
    for batch in sample {
        rows += batch.num_rows();
        for (column, array) in batch.columns().iter().enumerate() {
            let stays = |text: TextUse| text.stays_on_host(!machine.has_memory_limit);
            let down = moved_bytes(array, |text| if stays(text) { 0 } else { text.copied });
            // Both sides read the text of a key. Of a payload, DataFusion moves only the views.
            let (on_cpu, up) = match is_key(column) {
                true => [moved_bytes(array, TextUse::max_distinct_bytes); 2].into(),
                false => (moved_bytes(array, |_| 0), down),
            };
            cpu_bytes += on_cpu;
            sent_bytes += up + down;
        }
    }
    let transfer_seconds = sent_bytes as f64 / machine.transfer_speed;
    (transfer_seconds > cpu_seconds(machine.cores, rows, cpu_bytes))
        .then_some(CpuReason::SlowTransfer)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringArray, StringViewArray};

    use super::*;

    fn stays_on_cpu(
        payload: &ArrayRef,
        cores: usize,
        gigabytes: f64,
        has_memory_limit: bool,
    ) -> bool {
        let batch = RecordBatch::try_from_iter([("payload", Arc::clone(payload))]).unwrap();
        let machine = Machine {
            cores,
            transfer_speed: gigabytes * 1e9,
            has_memory_limit,
        };
        for_transfers([&batch].into_iter(), |_| false, machine).is_some()
    }

    #[test]
    fn wide_rows_need_faster_transfers_the_more_cores_there_are() {
        let wide: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(1000); 100]));
        assert!(!stays_on_cpu(&wide, 2, 4.0, false));
        assert!(stays_on_cpu(&wide, 16, 4.0, false));
        assert!(!stays_on_cpu(&wide, 16, 12.0, false));
    }

    #[test]
    fn the_text_of_long_views_counts_only_under_a_memory_limit() {
        let long: ArrayRef = Arc::new(StringViewArray::from(vec!["x".repeat(1000); 100]));
        assert!(!stays_on_cpu(&long, 16, 12.0, false));
        assert!(stays_on_cpu(&long, 16, 12.0, true));
    }
}
