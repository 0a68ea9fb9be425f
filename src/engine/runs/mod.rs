//! Runs: as many rows as the device sorts at once. An input that is larger becomes several runs,
//! which wait on the host or on disk and are merged by further sorts on the device.

mod merge;
mod open;
mod set;
mod sizes;
mod stored;

pub(super) use open::Position;
pub(super) use set::RunSet;
pub(super) use sizes::Sizes;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use self::merge::merge;
use self::open::OpenRun;
use self::stored::StoredRun;
use super::BatchStream;
use super::context::SortContext;
use super::download::Shape;
use crate::{Error, Result};

/// How many refusals of device memory in a row one step outlasts. Each halves what it asks for.
const MOST_REFUSALS: u32 = 16;

/// Whom sorted batches are cut for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Batches {
    /// The caller, who chose their rows.
    Output,
    /// A later merge, which needs their bytes to be small beside the budget.
    Stored,
}

/// Sorted batches in the given shape.
pub(super) struct Sorted {
    pub batches: BatchStream,
    pub shape: Shape,
}

/// Sorts a run for a consumer that may stall. If the card refuses, the result is merged from
/// smaller runs, and has the shape `Rows`.
fn sort(
    mut run: OpenRun,
    shape: Shape,
    batches: Batches,
    refusals: u32,
) -> BoxFuture<'static, Result<Sorted>> {
    async move {
        let context = Arc::clone(run.context());
        match run.sort_and_park(shape, batches).await {
            Ok(batches) => Ok(Sorted { batches, shape }),
            Err(Error::DeviceMemory(_)) if refusals < MOST_REFUSALS => {
                let runs = seal_all(run.split_after_refusal()?, refusals + 1).await?;
                Ok(Sorted {
                    batches: merge(&context, runs, batches, refusals + 1),
                    shape: Shape::Rows,
                })
            }
            Err(error) => Err(error),
        }
    }
    .boxed()
}

/// Sorts a run and takes it off the device: as one stored run, or several if the card refuses.
async fn seal(run: OpenRun) -> Result<Vec<StoredRun>> {
    seal_all(vec![run], 0).await
}

async fn seal_all(runs: Vec<OpenRun>, refusals: u32) -> Result<Vec<StoredRun>> {
    let mut waiting: Vec<_> = runs.into_iter().rev().map(|run| (run, refusals)).collect();
    let mut stored = Vec::new();
    while let Some((mut run, refusals)) = waiting.pop() {
        let context: Arc<SortContext> = Arc::clone(run.context());
        match run.sort_for_storing().await {
            Ok(batches) => stored.push(StoredRun::collect(&context, batches).await?),
            Err(Error::DeviceMemory(_)) if refusals < MOST_REFUSALS => {
                waiting.extend(
                    run.split_after_refusal()?
                        .into_iter()
                        .rev()
                        .map(|half| (half, refusals + 1)),
                );
            }
            Err(error) => return Err(error),
        }
    }
    Ok(stored)
}
