//! Shares one stream of batches among several output partitions.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures::StreamExt;
use futures::stream::{self, Fuse};
use parking_lot::Mutex;

use super::feed::Batches;

/// A stream of batches, for any number of readers.
///
/// Whichever reader polls gets the next batch. So each sees its batches in order, and one that is
/// slow or has stopped holds up no other.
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
