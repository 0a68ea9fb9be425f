//! Computes a window over more rows than the device holds, by cutting the merged rows between partitions.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::open::{MAX_UNRESERVED_BYTES, OpenRun, Reader};
use super::sort::{SortedBatch, sort};
use crate::Result;
use crate::engine::compare::BoundaryRow;
use crate::engine::context::SortContext;
use crate::engine::estimate::DeviceEstimate;
use crate::engine::gpu::TaskHandle;
use crate::engine::host::BatchStream;
use crate::engine::host_rows::HostRows;
use crate::engine::pipeline::Columns;
use crate::engine::sizes::StepSizes;
use crate::engine::sort_key::SortKey;

/// While one part comes down, the next goes up.
const PARTS_IN_FLIGHT: usize = 2;

/// The output of the window, for `sorted` rows with all pushed columns. No partition spans rows that
/// differ in the first `keys` keys.
pub(super) fn in_whole_partitions(
    context: &Arc<SortContext>,
    sorted: BatchStream,
    keys: usize,
) -> BoxStream<'static, Result<SortedBatch>> {
    if keys == 0 {
        return sorted.map_ok(SortedBatch::OnlySorted).boxed();
    }
    let cutter = Cutter {
        context: Arc::clone(context),
        keys: context.spec.keys[..keys].to_vec(),
        sorted: sorted.fuse(),
        put_back: VecDeque::new(),
        too_large: None,
    };
    let context = Arc::clone(context);
    let compute = move |part| {
        let context = Arc::clone(&context);
        async move {
            let rows = match part {
                Part::TooLarge(batch) => {
                    return Ok(stream::iter([Ok(SortedBatch::OnlySorted(batch))]).boxed());
                }
                Part::Partitions(rows) => rows,
            };
            let computed = TaskHandle::on_thread(async move {
                sort(
                    OpenRun::of(&context, rows)?,
                    Columns::Output,
                    Reader::Caller,
                    0,
                )
                .await
            });
            computed.await.map(|sorted| sorted.into_batches())
        }
    };
    let parts = stream::try_unfold(cutter, |mut cutter| async move {
        Ok(cutter.next_part().await?.map(|part| (part, cutter)))
    });
    parts
        .map_ok(compute)
        .try_buffered(PARTS_IN_FLIGHT)
        .try_flatten()
        .boxed()
}

enum Part {
    /// Whole partitions that fit the device together. Each item has one batch.
    Partitions(Vec<HostRows>),
    /// Some rows of a partition that does not fit by itself.
    TooLarge(RecordBatch),
}

struct Cutter {
    context: Arc<SortContext>,
    keys: Vec<SortKey>,
    sorted: stream::Fuse<BatchStream>,
    /// Rows that were read, and that belong to a later part.
    put_back: VecDeque<HostRows>,
    /// A row of the partition that is being passed on as too large.
    too_large: Option<BoundaryRow>,
}

impl Cutter {
    async fn read(&mut self) -> Result<Option<HostRows>> {
        if let Some(rows) = self.put_back.pop_front() {
            return Ok(Some(rows));
        }
        Ok(self.sorted.try_next().await?.map(|batch| {
            let size = self
                .context
                .layout
                .size(&batch, &self.context.text_on_host());
            self.context.memory.hold(vec![batch], size)
        }))
    }

    fn put_back(&mut self, rows: Vec<HostRows>) {
        rows.into_iter()
            .rev()
            .for_each(|rows| self.put_back.push_front(rows));
    }

    async fn next_part(&mut self) -> Result<Option<Part>> {
        let SortContext {
            gpu, spec, floats, ..
        } = &*Arc::clone(&self.context);
        let sizes = StepSizes {
            capacity: gpu.capacity(spec.device_memory_limit)?,
        };
        let (mut held, mut rows, mut bytes, mut unreserved) = (Vec::<HostRows>::new(), 0, 0, 0);
        while let Some(mut next) = self.read().await? {
            if let Some(large) = &self.too_large {
                let count = large.count_before(&self.keys, &next.batches[0], true)?;
                if count > 0 {
                    let batch = next.split_front(count).batches.remove(0);
                    self.put_back(Vec::from_iter((next.rows() > 0).then_some(next)));
                    return Ok(Some(Part::TooLarge(batch)));
                }
                self.too_large = None;
            }
            (rows, bytes) = (rows + next.rows(), bytes + next.size.device);
            unreserved += if next.reservations.is_empty() {
                next.size.host
            } else {
                0
            };
            let last = BoundaryRow::last_of(&next.batches[0], *floats);
            held.push(next);

            let needed = DeviceEstimate::new(spec, sizes, rows, bytes).while_sorting();
            let is_full = needed > sizes.run_bytes()
                || rows > StepSizes::MAX_RUN_ROWS / 2
                || unreserved > MAX_UNRESERVED_BYTES;
            if !is_full && needed < sizes.run_bytes() / 2 && bytes < sizes.merge_bytes() {
                continue;
            }
            if last.count_before(&self.keys, &held[0].batches[0], false)? > 0 {
                let later = self.split_off_last_partition(&mut held, &last)?;
                self.put_back(later);
                break;
            }
            if is_full {
                self.too_large = Some(last);
                self.put_back(std::mem::take(&mut held));
            }
        }
        Ok((!held.is_empty()).then_some(Part::Partitions(held)))
    }

    /// Removes and returns the rows that tie with `last`. Some of the first batch do not.
    fn split_off_last_partition(
        &self,
        held: &mut Vec<HostRows>,
        last: &BoundaryRow,
    ) -> Result<Vec<HostRows>> {
        let mut later = Vec::new();
        while let Some(mut rows) = held.pop() {
            let earlier = last.count_before(&self.keys, &rows.batches[0], false)?;
            held.extend((earlier > 0).then(|| rows.split_front(earlier)));
            later.extend((rows.rows() > 0).then_some(rows));
            if earlier > 0 {
                break;
            }
        }
        later.reverse();
        Ok(later)
    }
}
