//! Holds the first rows until it is clear which side sorts them faster.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt};

use super::feed::{Feed, Stop, on_own_tasks};
use super::memory::Shares;
use crate::engine::used_bytes;
use crate::plan::{Choice, Side};

/// Reads from every feed until the side is decided, and puts back all that it read.
pub async fn choose_side(
    feeds: Vec<Feed>,
    choice: Choice,
    reservation: Arc<Shares>,
) -> Result<(Vec<Feed>, Side)> {
    let hold = Arc::new(Hold {
        choice,
        reservation,
        rows: AtomicUsize::new(0),
        decided: Stop::new(),
    });
    let feeds = on_own_tasks(feeds, |feed| hold.clone().read(feed)).await?;
    let side = hold.decided.cause().cloned();
    let at_end = || hold.choice.of_all(hold.rows.load(Ordering::Relaxed));
    Ok((feeds, side.unwrap_or_else(at_end)))
}

struct Hold {
    choice: Choice,
    /// Given up with the decision, since the chosen side reserves the same batches again.
    reservation: Arc<Shares>,
    rows: AtomicUsize,
    decided: Stop<Side>,
}

impl Hold {
    async fn read(self: Arc<Self>, mut feed: Feed) -> Result<Feed> {
        let mut held = vec![];
        {
            let mut batches = pin!(feed.by_ref().take_until(self.decided.wait()));
            while let Some(batch) = batches.try_next().await? {
                if let Some(side) = self.side_after(&batch) {
                    self.decided.raise(side);
                }
                held.push(batch);
            }
        }
        feed.held.extend(held);
        Ok(feed)
    }

    fn side_after(&self, batch: &RecordBatch) -> Option<Side> {
        let rows = self.rows.fetch_add(batch.num_rows(), Ordering::Relaxed) + batch.num_rows();
        let full = !self.reservation.try_grow(used_bytes(batch));
        self.choice.after(rows, full)
    }
}
