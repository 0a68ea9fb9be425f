//! Buffers the first rows until it is clear whether the GPU or the CPU sorts them faster.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::SetOnce;

use super::input::{ReplayableInput, on_own_tasks};
use super::memory::SortReservation;
use crate::columns::used_bytes;
use crate::device::DeviceSelector;
use crate::policy::{Placement, Progress, Thresholds, place};

/// Reads from every input until the placement is decided, and puts back all that it read.
pub async fn place_by_first_rows(
    inputs: Vec<ReplayableInput>,
    thresholds: Thresholds,
    device: DeviceSelector,
    reservation: Arc<SortReservation>,
) -> Result<(Vec<ReplayableInput>, Placement)> {
    let first_rows = Arc::new(FirstRows {
        thresholds,
        device,
        reservation,
        count: AtomicUsize::new(0),
        decided: SetOnce::new(),
    });
    let inputs = on_own_tasks(inputs, |input| first_rows.clone().read(input)).await?;
    let decided = first_rows.decided.get().cloned();
    let placement = decided.or_else(|| first_rows.add(0, Progress::Ended));
    Ok((
        inputs,
        placement.expect("an input that has ended is placed"),
    ))
}

struct FirstRows {
    thresholds: Thresholds,
    device: DeviceSelector,
    /// Freed once the placement is decided, since whatever sorts the batches reserves them again.
    reservation: Arc<SortReservation>,
    count: AtomicUsize,
    decided: SetOnce<Placement>,
}

impl FirstRows {
    async fn read(self: Arc<Self>, mut input: ReplayableInput) -> Result<ReplayableInput> {
        let mut held = vec![];
        {
            let mut batches = pin!(input.by_ref().take_until(self.decided.wait()));
            while let Some(batch) = batches.try_next().await? {
                let progress = match self.reservation.try_grow(used_bytes(&batch)) {
                    true => Progress::MoreMayCome,
                    false => Progress::PoolIsFull,
                };
                if let Some(placement) = self.add(batch.num_rows(), progress) {
                    // The first decision stands.
                    self.decided.set(placement).ok();
                }
                held.push(batch);
            }
        }
        input.held.extend(held);
        Ok(input)
    }

    fn add(&self, rows: usize, progress: Progress) -> Option<Placement> {
        let rows = self.count.fetch_add(rows, Ordering::Relaxed) + rows;
        place(&self.thresholds, &self.device, rows, progress)
    }
}
