//! Work that runs off the caller's thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, select};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// Sixteen threads fill a PCIe 5 slot in either direction.
pub(crate) fn worker_count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 16))
    });
    *COUNT
}

/// Workers copy, launch and wait for the device. They never wait for another task.
static WORKERS: LazyLock<Result<ThreadPool>> = LazyLock::new(|| {
    let pool = ThreadPoolBuilder::new().num_threads(worker_count());
    pool.thread_name(|index| format!("gpu-sort-{index}"))
        .build()
        .map_err(no_thread)
});

fn no_thread(cause: impl std::fmt::Display) -> Error {
    Error::HostMemory(format!("a thread did not start: {cause}"))
}

/// The result of work that goes on whether or not this is polled. Dropping it cancels the work.
pub(crate) struct TaskHandle<T>(Result<oneshot::Receiver<Result<T>>>);

impl<T: Send + 'static> TaskHandle<T> {
    /// Runs `work` on a worker, which passes its own number.
    pub fn on_worker(work: impl FnOnce(usize) -> Result<T> + Send + 'static) -> Self {
        let (sender, receiver) = oneshot::channel();
        Self(WORKERS.as_ref().map_err(Clone::clone).map(|workers| {
            workers.spawn_fifo(move || {
                if !sender.is_canceled() {
                    let worker = rayon::current_thread_index().unwrap_or(0);
                    sender.send(catch_panic(|| work(worker))).ok();
                }
            });
            receiver
        }))
    }

    /// Runs `work` on a thread of its own, where it may block and wait for other tasks.
    pub fn on_thread(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let (mut sender, receiver) = oneshot::channel();
        let thread = std::thread::Builder::new()
            .name("gpu-sort-run".into())
            .spawn(move || {
                let outcome = catch_panic(|| {
                    match futures::executor::block_on(select(sender.cancellation(), pin!(work))) {
                        Either::Left(_) => {
                            Err(Error::Internal("a cancelled task was awaited".into()))
                        }
                        Either::Right((outcome, _)) => outcome,
                    }
                });
                sender.send(outcome).ok();
            });
        Self(thread.map(|_| receiver).map_err(no_thread))
    }
}

/// The first task's result: when it is done if more than `max_queued` are queued, and otherwise only if it
/// is done already. It stays in the queue, so that cancelling this wait loses nothing.
pub(crate) async fn first_result<T, U>(
    tasks: &mut VecDeque<(TaskHandle<T>, U)>,
    max_queued: usize,
) -> Option<Result<T>> {
    let must_wait = tasks.len() > max_queued;
    let (task, _) = tasks.front_mut()?;
    if must_wait {
        Some(task.await)
    } else {
        task.now_or_never()
    }
}

/// Lets the executor do something else, once.
pub(crate) async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error::Internal(message.unwrap_or("a panic").to_owned()))
    })
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        match &mut self.0 {
            Ok(receiver) => receiver.poll_unpin(context).map(|sent| {
                sent.unwrap_or_else(|_| Err(Error::Internal("a task was lost".into())))
            }),
            Err(error) => Poll::Ready(Err(error.clone())),
        }
    }
}

/// Results are taken in order, so fewer would leave workers idle behind one that the system has paused.
pub(crate) const MAX_TASKS_PER_WORKER: usize = 3;

static SORTS: AtomicUsize = AtomicUsize::new(0);

/// One sort's part of the workers' queue, which bounds what all sorts have in flight.
pub(crate) struct QueueShare(());

impl QueueShare {
    pub fn new() -> Self {
        SORTS.fetch_add(1, Relaxed);
        Self(())
    }

    /// How many tasks the sort may have queued.
    pub fn tasks(&self) -> usize {
        (MAX_TASKS_PER_WORKER * worker_count() / SORTS.load(Relaxed)).max(2)
    }
}

impl Drop for QueueShare {
    fn drop(&mut self) {
        SORTS.fetch_sub(1, Relaxed);
    }
}
