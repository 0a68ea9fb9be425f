//! Predicts when a file reaches its size, for a write that fills one file at a time.
//!
//! A file must end before its last rows are encoded, or the encoder's threads would wait. So its size
//! is predicted from the bytes that its rows take in memory, and from how much earlier row groups have
//! shrunk. That holds within a *stretch* of similar rows. A probe, which encodes a few rows now and
//! then, finds where the next stretch begins.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use parking_lot::Mutex;

use super::encoder::Encoder;
use super::row_group::{RowGroupBuffer, column_bytes};

const PROBES_PER_FILE: usize = 4;
const PROBE_ROWS: usize = 1024;
/// In fewer bytes, page headers would outweigh the values.
const MIN_PROBE_BYTES: usize = 32 << 10;
/// A probe that shrinks this many times more or less than the stretch's first begins a new stretch.
const MAX_DRIFT: f64 = 1.5;

pub struct FileSize {
    target: usize,
    /// The prediction for the file's rows from earlier stretches.
    settled: f64,
    /// The file's rows from this stretch, in memory.
    unsettled: usize,
    stretch: Stretch,
    until_probe: usize,
}

struct Stretch {
    first_probe: Option<f64>,
    rows: usize,
    shrinkage: Shrinkage,
}

/// Sums over the rows of a stretch that were encoded last, about a file's worth.
#[derive(Clone)]
pub struct Shrinkage {
    file_bytes: usize,
    in_memory_and_encoded: Arc<Mutex<(f64, f64)>>,
}

impl Shrinkage {
    pub fn record(&self, in_memory: usize, encoded: usize) {
        let mut sums = self.in_memory_and_encoded.lock();
        let kept = (self.file_bytes.saturating_sub(encoded) as f64 / sums.1).min(1.0);
        *sums = (
            sums.0 * kept + in_memory as f64,
            sums.1 * kept + encoded as f64,
        );
    }

    fn ratio(&self) -> f64 {
        let (in_memory, encoded) = *self.in_memory_and_encoded.lock();
        encoded / in_memory
    }
}

impl Stretch {
    fn new(file_bytes: usize, first_probe: Option<f64>) -> Self {
        // The probe weighs next to nothing against a real measure.
        let in_memory_and_encoded = Arc::new(Mutex::new((1.0, first_probe.unwrap_or(1.0))));
        Self {
            first_probe,
            rows: 0,
            shrinkage: Shrinkage {
                file_bytes,
                in_memory_and_encoded,
            },
        }
    }
}

impl FileSize {
    pub fn new(target: usize) -> Self {
        Self {
            target,
            settled: 0.0,
            unsettled: 0,
            stretch: Stretch::new(target, None),
            until_probe: 0,
        }
    }

    /// The most bytes to add at once, so that no change goes unnoticed for long.
    pub fn step_bytes(&self) -> usize {
        (self.target / PROBES_PER_FILE).max(4 * MIN_PROBE_BYTES)
    }

    /// How many more rows the file takes, if they are like `next`, whose stored columns take `bytes`.
    pub async fn room(
        &mut self,
        next: &RecordBatch,
        bytes: usize,
        gathered: &RowGroupBuffer,
        encoder: &mut Encoder,
    ) -> Result<usize> {
        if self.until_probe <= bytes
            && (bytes >= MIN_PROBE_BYTES || self.stretch.first_probe.is_none())
        {
            self.probe(next, encoder)?;
        }
        if self.predicted_room(next, bytes) <= next.num_rows() {
            self.measure(gathered, encoder).await?;
        }
        Ok(self.predicted_room(next, bytes))
    }

    pub fn add(&mut self, rows: usize, bytes: usize) {
        self.stretch.rows += rows;
        self.unsettled += bytes;
        self.until_probe = self.until_probe.saturating_sub(bytes);
    }

    pub fn start_file(&mut self) {
        (self.settled, self.unsettled) = (0.0, 0);
    }

    /// Where to record the size of a row group of the last `rows`, unless it spans two stretches.
    pub fn shrinkage_for(&self, rows: usize) -> Option<Shrinkage> {
        (rows <= self.stretch.rows).then(|| self.stretch.shrinkage.clone())
    }

    fn predicted_room(&self, next: &RecordBatch, bytes: usize) -> usize {
        let capacity = (self.target as f64 - self.settled) / self.stretch.shrinkage.ratio();
        ((capacity - self.unsettled as f64) * next.num_rows() as f64 / bytes as f64) as usize
    }

    fn probe(&mut self, next: &RecordBatch, encoder: &Encoder) -> Result<()> {
        let ratio = encoder.shrinkage_of(&next.slice(0, next.num_rows().min(PROBE_ROWS)))?;
        self.until_probe = self.step_bytes();
        if self
            .stretch
            .first_probe
            .is_none_or(|first| (ratio / first).max(first / ratio) > MAX_DRIFT)
        {
            self.settled += self.unsettled as f64 * self.stretch.shrinkage.ratio();
            (self.unsettled, self.stretch) = (0, Stretch::new(self.target, Some(ratio)));
        }
        Ok(())
    }

    /// Encodes the waiting rows of this stretch for their size alone, unless as many have been
    /// encoded already. Few rows shrink less than many.
    async fn measure(&self, gathered: &RowGroupBuffer, encoder: &mut Encoder) -> Result<()> {
        let mut sample = RowGroupBuffer::default();
        for batch in gathered.batches.iter().rev() {
            if sample.count + batch.num_rows() > self.stretch.rows {
                break;
            }
            sample.push(batch.clone(), &column_bytes(batch));
        }
        let shrinkage = &self.stretch.shrinkage;
        if 2.0 * shrinkage.in_memory_and_encoded.lock().0 < sample.bytes() as f64 {
            sample.batches.reverse();
            let (in_memory, encoded) = encoder.measure(&sample).await?;
            shrinkage.record(in_memory, encoded);
        }
        Ok(())
    }
}
