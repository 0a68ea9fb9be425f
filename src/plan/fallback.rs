//! The plan node that says why a sort stays with DataFusion.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};

#[cfg(feature = "proto")]
use super::proto;
use super::{Plan, only_child};

/// Stands above a sort that the rule left to DataFusion, so that `EXPLAIN` shows the reason.
///
/// It does no work: executing it returns its child's stream.
#[derive(Debug)]
pub struct CpuFallbackExec {
    input: Plan,
    reason: String,
}

impl CpuFallbackExec {
    pub(super) fn above(input: Plan, reason: String) -> Plan {
        Arc::new(Self { input, reason })
    }

    /// Why the sort below is not on the GPU.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl DisplayAs for CpuFallbackExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        write!(f, "reason={}", self.reason)
    }
}

impl ExecutionPlan for CpuFallbackExec {
    crate::pass_through!(input);

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::above(only_child(children)?, self.reason.clone()))
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    #[cfg(feature = "proto")]
    fn try_to_proto(&self, encoder: &proto::Encoder) -> Result<Option<proto::Node>> {
        encoder.encode_child(&self.input).map(Some)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
