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
            let next = self
                .batches
                .lock()
                .poll_next_unpin(&mut Context::from_waker(&everyone));
            // A stream that was ready owes no wake-up, even to those that it told to wait.
            if next.is_ready() {
                self.wakers.0.lock().remove(&partition);
                everyone.wake_by_ref();
            }
            next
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::task::Poll;

    use futures::FutureExt;

    use super::*;

    struct Woken(AtomicBool);

    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    #[test]
    fn a_reader_that_finds_the_end_wakes_those_that_wait() {
        // As a channel does whose value is taken just before its sender would wake the receiver.
        let mut polls = [Poll::Pending, Poll::Ready(None::<()>)].into_iter();
        let output = SharedOutput::new(stream::poll_fn(move |_| polls.next().unwrap()).boxed());
        let woken = Arc::new(Woken(false.into()));
        let (mut waiting, waker) = (output.clone().stream_for(0), Waker::from(woken.clone()));
        assert!(
            waiting
                .poll_next_unpin(&mut Context::from_waker(&waker))
                .is_pending()
        );
        assert_eq!(output.stream_for(1).next().now_or_never(), Some(None));
        assert!(woken.0.load(Relaxed));
    }
}
