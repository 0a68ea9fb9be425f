//! Shares one stream of batches among several output partitions.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures::StreamExt;
use futures::stream::{self, Fuse};
use parking_lot::Mutex;

use super::input::BatchStream;

/// A stream of batches, for any number of readers.
///
/// Whichever reader polls gets the next batch. So each sees its batches in order, and one that is
/// slow or has stopped holds up no other.
#[derive(Clone)]
pub struct SharedOutput {
    batches: Arc<Mutex<Fuse<BatchStream>>>,
    wakers: Arc<Wakers>,
}

impl SharedOutput {
    pub fn new(batches: BatchStream) -> Self {
        Self {
            batches: Arc::new(Mutex::new(batches.fuse())),
            wakers: Arc::default(),
        }
    }

    pub fn stream_for(self, partition: usize) -> BatchStream {
        let everyone = Waker::from(self.wakers.clone());
        stream::poll_fn(move |cx| {
            self.wakers.0.lock().insert(partition, cx.waker().clone());
            let mut batches = self.batches.lock();
            batches.poll_next_unpin(&mut Context::from_waker(&everyone))
        })
        .boxed()
    }
}

/// Wakes every reader, since the one that polled last may never poll again.
#[derive(Default)]
struct Wakers(Mutex<HashMap<usize, Waker>>);

impl Wake for Wakers {
    fn wake(self: Arc<Self>) {
        let wakers = std::mem::take(&mut *self.0.lock());
        wakers.into_values().for_each(Waker::wake);
    }
}
