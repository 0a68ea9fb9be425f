//! Shares one stream of batches among several output partitions.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures::StreamExt;
use futures::stream::{self, BoxStream, Fuse};
use parking_lot::Mutex;

/// A stream of batches, for any number of readers.
///
/// Whichever reader polls gets the next batch. So each sees its batches in order, and one that is
/// slow or has stopped holds up no other.
pub struct SharedOutput<T> {
    batches: Arc<Mutex<Fuse<BoxStream<'static, T>>>>,
    wakers: Arc<Wakers>,
}

impl<T> Clone for SharedOutput<T> {
    fn clone(&self) -> Self {
        Self {
            batches: self.batches.clone(),
            wakers: self.wakers.clone(),
        }
    }
}

impl<T: 'static> SharedOutput<T> {
    pub fn new(batches: BoxStream<'static, T>) -> Self {
        Self {
            batches: Arc::new(Mutex::new(batches.fuse())),
            wakers: Arc::default(),
        }
    }

    pub fn stream_for(self, partition: usize) -> BoxStream<'static, T> {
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
