//! The latest attempt to open some GPUs, and when to make another.

use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::Shared;

use crate::engine::gpu::TaskHandle;
use crate::{Error, Result};

const RETRY_INTERVAL: Duration = Duration::from_secs(10);

pub(super) type Opening<T> = Shared<TaskHandle<T>>;

#[derive(Clone, Copy)]
pub(super) enum Retry {
    Now,
    /// Only if `RETRY_INTERVAL` has passed by this time.
    IfDue(Instant),
}

pub(super) struct Attempt<T> {
    opening: Opening<T>,
    started: Instant,
    earlier_failure: Option<Error>,
}

impl<T: Clone + Send + 'static> Attempt<T> {
    pub fn new(task: TaskHandle<T>) -> Self {
        Self {
            opening: task.shared(),
            started: Instant::now(),
            earlier_failure: None,
        }
    }

    pub fn opening(&self) -> Opening<T> {
        self.opening.clone()
    }

    /// How this attempt ended or, while it is under way, how the one before it did.
    pub fn outcome(&self) -> Option<Result<T>> {
        let earlier = || self.earlier_failure.clone().map(Err);
        self.opening().now_or_never().or_else(earlier)
    }

    /// Starts again if this attempt met a fault that may pass.
    pub fn retry(&mut self, when: Retry, start: impl FnOnce() -> TaskHandle<T>) {
        let is_due = match when {
            Retry::Now => true,
            Retry::IfDue(now) => now >= self.started + RETRY_INTERVAL,
        };
        if let Some(Err(failure)) = self.opening().now_or_never()
            && !matches!(failure, Error::Unavailable(_) | Error::Compile(_))
            && is_due
        {
            *self = Self::new(start());
            self.earlier_failure = Some(failure);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::channel::oneshot;
    use futures::executor::block_on;

    use super::*;

    fn failed(error: Error) -> Attempt<()> {
        let attempt = Attempt::new(TaskHandle::on_thread(async { Err(error) }));
        block_on(attempt.opening()).unwrap_err();
        attempt
    }

    #[test]
    fn a_passing_failure_is_reported_until_a_later_attempt_succeeds() {
        let mut attempt = failed(Error::HostMemory("full".into()));
        let due = attempt.started + RETRY_INTERVAL;
        attempt.retry(Retry::IfDue(due - RETRY_INTERVAL / 2), || {
            panic!("too early")
        });

        let (finish, finished) = oneshot::channel();
        attempt.retry(Retry::IfDue(due), || {
            TaskHandle::on_thread(async { finished.await.unwrap() })
        });
        assert!(matches!(attempt.outcome(), Some(Err(Error::HostMemory(_)))));
        finish.send(Ok(())).unwrap();
        block_on(attempt.opening()).unwrap();
        assert!(matches!(attempt.outcome(), Some(Ok(()))));
    }

    #[test]
    fn a_missing_gpu_is_not_tried_again() {
        let mut attempt = failed(Error::Unavailable("none".into()));
        attempt.retry(Retry::Now, || panic!("tried again"));
        assert!(matches!(
            attempt.outcome(),
            Some(Err(Error::Unavailable(_)))
        ));
    }
}
