//! One stream of rows into a sort.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use parking_lot::Mutex;

use super::download::compact_views;
use super::runs::{Position, Sizes};
use super::split::slices;
use super::{Sorter, used_bytes};
use crate::{Error, Result};

/// Measuring a slice of this many rows is cheap, whatever its columns.
const MOST_SLICE_ROWS: usize = 1 << 16;

/// Slices, with their sizes, that are not yet part of a run.
#[derive(Default)]
pub(super) struct Pending {
    pub slices: VecDeque<(RecordBatch, usize)>,
    pub bytes: usize,
}

impl Pending {
    /// Adds `batch` in slices of at most a chunk, or of one row.
    fn add(&mut self, batch: RecordBatch, sizes: Sizes) {
        let (rows, most_bytes) = (batch.num_rows(), sizes.chunk_bytes());
        let most_rows = sizes.chunk_rows().min(MOST_SLICE_ROWS);
        let parts = if rows > most_rows {
            rows.div_ceil(most_rows)
        } else {
            let bytes = used_bytes(&batch);
            if bytes <= most_bytes || rows == 1 || bytes <= 2 * used_bytes(&batch.slice(0, 0)) {
                self.bytes += bytes;
                return self.slices.push_back((batch, bytes));
            }
            bytes.div_ceil(most_bytes)
        };
        slices(batch, rows.div_ceil(parts)).for_each(|slice| self.add(slice, sizes));
    }

    /// The slices, rows and bytes of the next chunk, which has at least one slice.
    pub fn next_chunk(&self, sizes: Sizes) -> (usize, usize, usize) {
        let (mut slices, mut rows, mut bytes) = (0, 0, 0);
        for (batch, size) in &self.slices {
            let fits = bytes + size <= sizes.chunk_bytes()
                && rows + batch.num_rows() <= sizes.chunk_rows();
            if slices > 0 && !fits {
                break;
            }
            (slices, rows, bytes) = (slices + 1, rows + batch.num_rows(), bytes + size);
        }
        (slices, rows, bytes)
    }
}

/// One partition's way into a [`Sorter`]. Its rows go to the device while more are being read.
pub struct SortInput {
    pub(super) sorter: Sorter,
    pub(super) position: Position,
    pub(super) pending: Arc<Mutex<Pending>>,
}

impl SortInput {
    /// Adds rows. It waits when the device is behind.
    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let context = self.sorter.context();
        let types = |schema: &arrow::datatypes::Schema| {
            schema
                .fields()
                .iter()
                .map(|field| field.data_type().clone())
                .collect::<Vec<_>>()
        };
        if batch.schema_ref() != &context.spec.schema
            && types(batch.schema_ref()) != types(&context.spec.schema)
        {
            return Err(Error::InvalidArgument(format!(
                "a batch has the columns {}, and the sort {}",
                batch.schema_ref(),
                context.spec.schema
            )));
        }
        let (batch, pruned) = match self.prune(&batch) {
            Ok(pruned) => (pruned, Ok(())),
            Err(error) => (batch, Err(error)),
        };
        let sizes = self.sorter.sizes();
        if batch.num_rows() > 0 {
            // Under the lock, so that `Sorter::finish` either sees these rows or is seen.
            let mut pending = self.pending.lock();
            if self.sorter.is_finished() {
                let fault = "rows were pushed to a sort that has finished";
                return Err(Error::InvalidArgument(fault.into()));
            }
            pending.add(batch, sizes);
        }
        pruned?;
        self.submit_down_to(sizes.chunk_bytes()).await
    }

    /// Adds the rows that are still waiting for a full chunk.
    pub async fn finish(self) -> Result<()> {
        self.submit_down_to(0).await
    }

    async fn submit_down_to(&self, bytes: usize) -> Result<()> {
        self.sorter
            .submit_down_to(bytes, self.position, &self.pending)
            .await
    }

    /// Drops the rows that a limit rules out.
    fn prune(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let spec = &self.sorter.context().spec;
        if spec.limit == Some(0) {
            return Ok(batch.slice(0, 0));
        }
        let Some(threshold) = self.sorter.threshold() else {
            return Ok(batch.clone());
        };
        let kept = filter_record_batch(batch, &threshold.rows_before(&spec.keys, batch)?)?;
        if kept.num_rows() == batch.num_rows() || kept.num_rows() == 0 {
            return Ok(kept);
        }
        let columns = kept
            .columns()
            .iter()
            .map(compact_views)
            .collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(kept.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            kept.schema(),
            columns,
            &options,
        )?)
    }
}
