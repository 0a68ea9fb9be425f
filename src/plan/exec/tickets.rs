//! Starts one sort for all output partitions, which DataFusion executes one by one.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, ready};

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;

use super::feed::Batches;
use super::run::Outcome;

pub type Sorting<E = DataFusionError> = BoxFuture<'static, Result<Outcome, E>>;

type Ticket = Shared<Sorting<Arc<DataFusionError>>>;

/// The present execution of the operator, once there is one.
#[derive(Default)]
pub struct Tickets(Mutex<Option<Execution>>);

struct Execution {
    /// A share in its sort for each partition that has not been executed yet.
    tickets: HashMap<usize, Ticket>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    ended_partitions: AtomicUsize,
    is_superseded: AtomicBool,
}

impl Tickets {
    /// The batches of `partition`, which `open` makes from its share of the sort.
    ///
    /// If it has had a share, the plan is running again, with a new sort. Rows would come twice if
    /// some partitions read that and others the old one, so a mix of the two is an error.
    pub fn take(
        &self,
        partition: usize,
        partitions: usize,
        start: impl FnOnce() -> Sorting,
        open: impl FnOnce(Sorting) -> Batches,
    ) -> Result<Batches> {
        let mut present = self.0.lock();
        if let Some(Execution { tickets, progress }) = &*present
            && !tickets.contains_key(&partition)
        {
            if (1..partitions).contains(&progress.ended_partitions.load(Relaxed)) {
                return Err(partly_repeated());
            }
            progress.is_superseded.store(true, Relaxed);
            *present = None;
        }
        let execution = present.get_or_insert_with(|| {
            let ticket = start().map_err(Arc::new).boxed().shared();
            Execution {
                tickets: (0..partitions).map(|each| (each, ticket.clone())).collect(),
                progress: Arc::default(),
            }
        });
        let ticket = execution
            .tickets
            .remove(&partition)
            .ok_or_else(partly_repeated)?;
        let batches = open(ticket.map_err(DataFusionError::Shared).boxed());
        Ok(execution.progress.clone().track(batches))
    }
}

impl Progress {
    fn track(self: Arc<Self>, mut batches: Batches) -> Batches {
        let tracked = stream::poll_fn(move |cx| {
            if self.is_superseded.load(Relaxed) {
                return Poll::Ready(Some(Err(partly_repeated())));
            }
            let next = ready!(batches.poll_next_unpin(cx));
            self.ended_partitions
                .fetch_add(next.is_none().into(), Relaxed);
            Poll::Ready(next)
        });
        tracked.fuse().boxed()
    }
}

fn partly_repeated() -> DataFusionError {
    exec_datafusion_err!(
        "the partitions of this GpuSortExec share one sort, and only some were executed again: \
         call reset_plan_states, and execute each once"
    )
}

impl fmt::Debug for Tickets {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let present = self.0.lock();
        let waiting = present
            .iter()
            .flat_map(|execution| execution.tickets.keys());
        f.debug_set().entries(waiting).finish()
    }
}
