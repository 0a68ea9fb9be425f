//! Runs one query with DataFusion and on a GPU, and compares the answers.

use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use datafusion::physical_plan::collect;
use datafusion::prelude::DataFrame;

use crate::device::DeviceSelector;
use crate::{GpuSortOptions, Mode, SortReport};

pub struct Trial {
    pub name: String,
    query: DataFrame,
    /// The columns whose order is certain. `None` if that is all of them.
    keys: Option<Vec<String>>,
    pub device_memory_limit: Option<usize>,
}

pub enum Outcome {
    Timed {
        cpu: Duration,
        gpu: Duration,
        agrees: bool,
    },
    NothingToSort,
}

/// It lets one answer go before the next is computed.
#[derive(Default, PartialEq)]
struct Digest {
    rows: usize,
    /// Depends on the order of the rows.
    keys: u64,
    /// Does not.
    whole_rows: u64,
}

impl Trial {
    pub fn new(name: &str, query: DataFrame) -> Self {
        Self {
            name: name.into(),
            query,
            keys: None,
            device_memory_limit: None,
        }
    }

    /// Lets the rows that tie on `keys` come in any order.
    pub fn with_ties_beyond(self, keys: Vec<String>) -> Self {
        Self {
            keys: Some(keys),
            ..self
        }
    }

    /// Each side has the better of two runs, since the first may read the disk or compile a kernel.
    pub async fn run(&self, device: &DeviceSelector) -> Result<Outcome> {
        let (mut times, mut digests) = ([Duration::MAX; 2], Vec::new());
        for _ in 0..2 {
            for (best, mode) in times.iter_mut().zip([Mode::Off, Mode::Require]) {
                let (device, device_memory_limit) = (device.clone(), self.device_memory_limit);
                let options = GpuSortOptions {
                    mode,
                    device,
                    device_memory_limit,
                    ..GpuSortOptions::default()
                };
                let (time, batches, gpu_rows) = self.answer(options).await?;
                if mode == Mode::Require && gpu_rows == 0 {
                    return Ok(Outcome::NothingToSort);
                }
                *best = time.min(*best);
                digests.push(self.digest(&batches)?);
            }
        }
        let [cpu, gpu] = times;
        Ok(Outcome::Timed {
            cpu,
            gpu,
            agrees: digests.iter().all(|digest| *digest == digests[0]),
        })
    }

    /// Also returns the rows that the GPU sorted.
    async fn answer(&self, options: GpuSortOptions) -> Result<(Duration, Vec<RecordBatch>, usize)> {
        let (mut state, query) = self.query.clone().into_parts();
        state.config_mut().options_mut().extensions.insert(options);
        let started = Instant::now();
        let plan = state.create_physical_plan(&query).await?;
        let batches = collect(plan.clone(), state.task_ctx()).await?;
        let time = started.elapsed();
        Ok((
            time,
            batches,
            SortReport::of(plan.as_ref()).total("gpu_rows"),
        ))
    }

    fn digest(&self, batches: &[RecordBatch]) -> Result<Digest> {
        let mut digest = Digest::default();
        for batch in batches {
            let hashes = |columns: &[ArrayRef]| {
                let mut hashes = vec![0; batch.num_rows()];
                create_hashes(columns, &RandomState::default(), &mut hashes)?;
                Result::<_>::Ok(hashes)
            };
            let keys = match &self.keys {
                Some(names) => names
                    .iter()
                    .map(|name| batch[name.as_str()].clone())
                    .collect(),
                None => batch.columns().to_vec(),
            };
            let chained = |so_far: u64, hash| {
                so_far
                    .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                    .wrapping_add(hash)
            };
            digest.rows += batch.num_rows();
            digest.keys = hashes(&keys)?.into_iter().fold(digest.keys, chained);
            digest.whole_rows = hashes(batch.columns())?
                .into_iter()
                .fold(digest.whole_rows, u64::wrapping_add);
        }
        Ok(digest)
    }
}
