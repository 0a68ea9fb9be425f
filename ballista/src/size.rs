//! Tells the rule how large the input of a final merge is.
//!
//! The reader of a sorted shuffle knows the size of each file, but reports no total.

use std::fmt;
use std::sync::Arc;

use ballista_core::execution_plans::{RangeShuffleReaderExec, stats_for_partitions};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Statistics, StatisticsArgs,
};

type Plan = Arc<dyn ExecutionPlan>;

/// `plan`, with statistics for each such reader.
pub fn with_shuffle_sizes(plan: Plan) -> Result<Plan> {
    let sized = plan.transform_up(|node| {
        let Some(reader) = node.downcast_ref::<RangeShuffleReaderExec>() else {
            return Ok(Transformed::no(node));
        };
        let files = reader.partition.iter().flatten();
        let sizes = files.map(|file| file.partition_stats);
        let total =
            Arc::new(stats_for_partitions(node.schema().fields().len(), sizes).to_inexact());
        Ok(Transformed::yes(Arc::new(ShuffleSizeExec {
            reader: node,
            total,
        })))
    });
    Ok(sized?.data)
}

/// It does no work, and has no metrics.
#[derive(Debug)]
struct ShuffleSizeExec {
    reader: Plan,
    total: Arc<Statistics>,
}

impl DisplayAs for ShuffleSizeExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: bytes={}", self.name(), self.total.total_byte_size)
    }
}

impl ExecutionPlan for ShuffleSizeExec {
    datafusion_gpu_sort::pass_through!(reader, except statistics);

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            reader: children[0].clone(),
            total: self.total.clone(),
        }))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(match args.partition() {
            None => self.total.clone(),
            Some(_) => Arc::new(Statistics::new_unknown(&self.schema())),
        })
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.reader.execute(partition, context)
    }
}
