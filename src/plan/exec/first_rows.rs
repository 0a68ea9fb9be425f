//! Buffers the first rows until it is clear whether the GPU or the CPU sorts them faster.

use std::pin::pin;
use std::sync::Arc;

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::input::{ReplayableInput, on_own_tasks};
use super::memory::SortReservation;
use crate::columns::used_bytes;
use crate::policy::{InputSize, Placement, Placer, Progress};

/// Reads from every input until the placement is decided, and puts back all that it read.
pub async fn place_by_first_rows(
    inputs: Vec<ReplayableInput>,
    placer: Placer,
    reservation: Arc<SortReservation>,
) -> Result<(Vec<ReplayableInput>, Placement)> {
    // If the input is known to be large, this starts the GPU while the scan opens its files.
    placer.place(InputSize::default(), Progress::MoreMayCome);
    let first_rows = Arc::new(FirstRows {
        placer,
        reservation,
        seen: Mutex::default(),
        decided: SetOnce::new(),
    });
    let inputs = on_own_tasks(inputs, |input| first_rows.clone().read(input)).await?;
    let (placer, seen) = (&first_rows.placer, *first_rows.seen.lock());
    let placement = (first_rows.decided.get().cloned())
        .or_else(|| placer.place(seen, Progress::Ended))
        .expect("an input that has ended is placed");
    placer.conclude(&placement, seen);
    Ok((inputs, placement))
}

struct FirstRows {
    placer: Placer,
    /// Freed once the placement is decided, since whatever sorts the batches reserves them again.
    reservation: Arc<SortReservation>,
    seen: Mutex<InputSize>,
    decided: SetOnce<Placement>,
}

impl FirstRows {
    async fn read(self: Arc<Self>, mut input: ReplayableInput) -> Result<ReplayableInput> {
        let mut held = vec![];
        {
            let mut batches = pin!(input.by_ref().take_until(self.decided.wait()));
            while let Some(batch) = batches.try_next().await? {
                let bytes = used_bytes(&batch);
                let progress = match self.reservation.try_grow(bytes) {
                    true => Progress::MoreMayCome,
                    false => Progress::PoolIsFull,
                };
                if let Some(placement) = self
                    .placer
                    .place(self.add(batch.num_rows(), bytes), progress)
                {
                    // The first decision stands.
                    self.decided.set(placement).ok();
                }
                held.push(batch);
            }
        }
        input.held.extend(held);
        Ok(input)
    }

    fn add(&self, rows: usize, bytes: usize) -> InputSize {
        let mut seen = self.seen.lock();
        seen.rows += rows;
        seen.bytes += bytes;
        *seen
    }
}
