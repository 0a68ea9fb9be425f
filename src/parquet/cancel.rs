//! Work that must clean up after itself when its caller loses interest.

use datafusion::common::{Result, exec_err};
use tokio::sync::watch;

use super::joined;

/// Tells whether the result is still wanted.
#[derive(Clone)]
pub struct Cancellation(watch::Receiver<()>);

impl Cancellation {
    /// It is cancelled when the second value drops.
    pub fn new() -> (Self, watch::Sender<()>) {
        let (is_wanted, receiver) = watch::channel(());
        (Self(receiver), is_wanted)
    }

    pub fn check(&self) -> Result<()> {
        match self.0.has_changed() {
            Ok(_) => Ok(()),
            Err(_) => exec_err!("the write was cancelled"),
        }
    }

    /// Runs `work`, or drops it if it is cancelled first.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut receiver = self.0.clone();
        tokio::select! {
            result = work => result,
            _ = receiver.changed() => exec_err!("the write was cancelled"),
        }
    }
}

/// Runs `work` in a task of its own. Dropping this future cancels it, and lets it run to its end.
pub async fn outliving_caller<T, F>(work: impl FnOnce(Cancellation) -> F) -> Result<T>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let (cancellation, _is_wanted) = Cancellation::new();
    joined(tokio::spawn(work(cancellation)).await)
}
