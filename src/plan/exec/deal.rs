//! Shares one sort among several output partitions.
//!
//! Whichever partition asks gets the next batch. So each is in order, and one that is read
//! slowly or not at all holds up no other.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use datafusion::common::Result;
use datafusion::error::DataFusionError;
use futures::future::{BoxFuture, Shared};
use futures::stream::{self, Fuse};
use futures::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;

use super::Batches;
use super::run::Outcome;

type Sorting<E = DataFusionError> = BoxFuture<'static, Result<Outcome, E>>;

/// A share in the present sort for each partition that has not been executed yet.
#[derive(Default)]
pub struct Tickets(Mutex<HashMap<usize, Shared<Sorting<Arc<DataFusionError>>>>>);

impl Tickets {
    /// The share of `partition`. If it has had one, the plan is running again, with a new sort.
    pub fn take(
        &self,
        partition: usize,
        partitions: usize,
        start: impl FnOnce() -> Sorting,
    ) -> Sorting {
        let mut tickets = self.0.lock();
        let ticket = match tickets.remove(&partition) {
            Some(ticket) => ticket,
            None => {
                let ticket = start().map_err(Arc::new).boxed().shared();
                let others = (0..partitions).filter(|&other| other != partition);
                *tickets = others.map(|other| (other, ticket.clone())).collect();
                ticket
            }
        };
        ticket.map_err(DataFusionError::Shared).boxed()
    }
}

impl fmt::Debug for Tickets {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.0.lock().keys()).finish()
    }
}

/// A stream of batches, for any number of readers.
#[derive(Clone)]
pub struct Dealer {
    batches: Arc<Mutex<Fuse<Batches>>>,
    waiting: Arc<Waiting>,
}

impl Dealer {
    pub fn new(batches: Batches) -> Self {
        Self {
            batches: Arc::new(Mutex::new(batches.fuse())),
            waiting: Arc::default(),
        }
    }

    pub fn hand(self, partition: usize) -> Batches {
        let everyone = Waker::from(self.waiting.clone());
        stream::poll_fn(move |cx| {
            self.waiting.0.lock().insert(partition, cx.waker().clone());
            let mut batches = self.batches.lock();
            batches.poll_next_unpin(&mut Context::from_waker(&everyone))
        })
        .boxed()
    }
}

/// Wakes every reader, since the one that polled last may never poll again.
#[derive(Default)]
struct Waiting(Mutex<HashMap<usize, Waker>>);

impl Wake for Waiting {
    fn wake(self: Arc<Self>) {
        let waiting = std::mem::take(&mut *self.0.lock());
        waiting.into_values().for_each(Waker::wake);
    }
}
