//! Gathers the rows of a [`DeviceTable`] in a given order, into buffers that have Arrow's layout.
//!
//! | Unit | Size | For |
//! |---|---|---|
//! | Tile | Up to 1,024 rows of one array | A block of the kernel |
//! | Record batch | The caller's batch size | The consumer |
//! | [`DeviceBatch`] | A few megabytes of record batches | One launch, and one worker of the sink |

mod batch;
mod output;
mod plan;
mod sizes;
mod task;

use std::ops::Range;

use arrow::datatypes::SchemaRef;

pub(super) use self::batch::{ArrayBuffers, DeviceBatch};
pub(crate) use self::output::OutputColumn;
pub(super) use self::output::{GatherSource, HostPart, OutputArray};

use self::plan::BatchPlan;
pub(crate) use self::sizes::GatherLimits;
use self::sizes::TransferSizes;
pub(super) use self::task::Form;
pub(crate) use self::task::gather_program;
use super::table::DeviceTable;
use crate::Result;
use crate::device::{DeviceBuffer, StagingRing, Stream};

/// All that gathering needs on the device. Nothing is allocated once the first row is out.
pub(crate) struct Gather {
    source: GatherSource,
    plan: BatchPlan,
    /// The record batches of each device batch, and the bytes that they take on the host.
    batches: Vec<(Range<usize>, usize)>,
    /// A lane for each device batch that is under way.
    scratch: DeviceBuffer<u8>,
    lane_bytes: usize,
    lanes: usize,
}

impl Gather {
    /// Plans the first `limits.rows` rows of `columns`, which have this schema. It waits for `stream`.
    pub fn plan(
        stream: &Stream,
        table: DeviceTable,
        schema: SchemaRef,
        columns: Vec<OutputColumn>,
        limits: GatherLimits,
    ) -> Result<Self> {
        let source = GatherSource::new(stream, table, schema, columns, &limits)?;
        let sizes = TransferSizes::new(source.row_bytes(), &limits);
        let plan = BatchPlan::new(stream, &source, sizes.batch_rows, sizes.batch_bytes)?;
        let (batches, lane_bytes) = sizes.group(&plan.sizes);
        let lanes = (limits.scratch_bytes / lane_bytes.max(1))
            .clamp(1, limits.max_lanes)
            .min(batches.len());
        let scratch = stream.uninit(lanes * lane_bytes)?;
        stream.synchronize()?;
        Ok(Self {
            source,
            plan,
            batches,
            scratch,
            lane_bytes,
            lanes,
        })
    }

    /// The bytes that each device batch takes on the host.
    pub fn batch_bytes(&self) -> impl ExactSizeIterator<Item = usize> {
        self.batches.iter().map(|(_, bytes)| *bytes)
    }

    /// How many consecutive device batches can be under way.
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    /// Queues the gather of a device batch, over the one that is [`Self::lanes`] before it. The caller
    /// waits for `stream` before it drops `self`, after an error too.
    pub fn batch<'a>(
        &'a self,
        stream: &'a Stream,
        ring: &'a StagingRing,
        index: usize,
    ) -> Result<DeviceBatch<'a>> {
        let (batches, start) = (
            self.batches[index].0.clone(),
            index % self.lanes * self.lane_bytes,
        );
        let lane = (&self.scratch, start);
        DeviceBatch::gather(stream, ring, &self.source, &self.plan, batches, lane)
    }
}
