//! The DataFusion side: a rule that finds sorts in a plan, and the operator that runs them.
//!
//! [`rule`] finds a chain of DataFusion's operators whose work the GPU can do, describes it as a
//! [`rewrite::SortRewrite`], and puts a [`GpuSortExec`] in its place. That operator keeps the ones
//! it replaced, and replays its input through them if the GPU fails or would be slower.

mod devices;
mod exec;
mod fallback;
mod limit;
mod pass_through;
mod report;
mod rewrite;
mod rule;
mod session;
mod settings;
mod sliding_sum;
mod window_expr;
#[cfg(feature = "parquet")]
pub(crate) mod write;
mod zoned_range;

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::physical_plan::ExecutionPlan;

pub use exec::GpuSortExec;
pub use fallback::CpuFallbackExec;
pub use report::SortReport;
pub(crate) use rewrite::exact_rows;
pub use rule::GpuSortRule;
pub use session::GpuSortExt;
pub use settings::{GpuSortOptions, Mode};
#[cfg(feature = "parquet")]
pub use write::SortedParquetRule;

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// The two names in the signature of `try_to_proto`.
#[cfg(feature = "proto")]
mod proto {
    pub use datafusion::physical_plan::proto::ExecutionPlanEncodeCtx as Encoder;
    pub use datafusion_proto_models::protobuf::PhysicalPlanNode as Node;
}

fn only_child(children: Vec<Plan>) -> Result<Plan> {
    match <[Plan; 1]>::try_from(children) {
        Ok([child]) => Ok(child),
        Err(children) => internal_err!("expected one child, not {}", children.len()),
    }
}

impl From<crate::Error> for DataFusionError {
    fn from(error: crate::Error) -> Self {
        // A spill file's error is DataFusion's own, such as a disk limit, and keeps its kind.
        let exhausted = match &error {
            crate::Error::HostMemory(_) => true,
            crate::Error::Spill(cause) => cause
                .downcast_ref::<Self>()
                .is_some_and(|cause| matches!(cause.find_root(), Self::ResourcesExhausted(_))),
            _ => false,
        };
        match exhausted {
            true => Self::ResourcesExhausted(error.to_string()),
            false => Self::External(Box::new(error)),
        }
    }
}
