//! The plan node that says why an operator stays with DataFusion.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};

#[cfg(feature = "proto")]
use super::proto;
use super::{Plan, only_child};
use crate::policy::CpuReason;

/// Stands above a sort, a window or an ordered aggregate that the rule left to DataFusion, so that
/// `EXPLAIN` shows the reason.
///
/// It does no work: executing it returns its child's stream.
#[derive(Debug)]
pub struct CpuFallbackExec {
    input: Plan,
    reason: CpuReason,
    text: String,
}

impl CpuFallbackExec {
    pub(super) fn above(input: Plan, reason: CpuReason) -> Plan {
        let text = reason.to_string();
        Arc::new(Self {
            input,
            reason,
            text,
        })
    }

    /// Why the operator below is not on the GPU.
    pub fn cpu_reason(&self) -> &CpuReason {
        &self.reason
    }

    /// [`Self::cpu_reason`] as text.
    pub fn reason(&self) -> &str {
        &self.text
    }
}

impl DisplayAs for CpuFallbackExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        write!(f, "reason={}", self.reason)?;
        match (self.reason.remedy(), format) {
            (None, _) => Ok(()),
            (Some(remedy), DisplayFormatType::TreeRender) => write!(f, "\nremedy={remedy}"),
            (Some(remedy), _) => write!(f, ", remedy={remedy}"),
        }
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

    fn supports_limit_pushdown(&self) -> bool {
        true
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
