//! A sort's part of DataFusion's memory pool, which the operators below it can take back.
//!
//! A sort reserves its rows as they come, and may fill the pool before a join below it has built
//! its table. The join cannot spill, while the sort can move its rows to the device or the disk.

use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnv;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

/// The reservations of all sorts of one operator. A join below may feed all of its partitions, so
/// it reclaims from them all.
#[derive(Clone, Debug, Default)]
pub struct Reservations(Arc<Mutex<Vec<Weak<SortReservation>>>>);

impl Reservations {
    pub fn add(
        &self,
        context: &TaskContext,
        partitions: impl Iterator<Item = usize>,
    ) -> Arc<SortReservation> {
        let register = |partition| {
            MemoryConsumer::new(format!("GpuSortExec[{partition}]"))
                .with_can_spill(true)
                .register(context.memory_pool())
        };
        let reservation = Arc::new(SortReservation {
            spread: Mutex::new(Spread {
                shares: partitions.map(register).collect(),
                total: 0,
            }),
            reclaimed: SetOnce::new(),
        });
        let mut all = self.0.lock();
        all.retain(|earlier| earlier.strong_count() > 0);
        all.push(Arc::downgrade(&reservation));
        reservation
    }

    /// The context for the operator's input, whose pool reclaims these reservations when it must.
    pub fn input_context(&self, context: &Arc<TaskContext>) -> Arc<TaskContext> {
        let pool = context.memory_pool().clone();
        if matches!(pool.memory_limit(), MemoryLimit::Infinite) {
            return context.clone();
        }
        let mut runtime = RuntimeEnv::clone(&context.runtime_env());
        runtime.memory_pool = Arc::new(ReclaimingPool {
            pool,
            reservations: self.clone(),
        });
        Arc::new(clone_context(context).with_runtime(Arc::new(runtime)))
    }

    fn reclaim(&self) {
        let all = self.0.lock().clone();
        all.iter()
            .filter_map(Weak::upgrade)
            .for_each(|reservation| reservation.reclaim());
    }
}

/// `TaskContext` is not `Clone`.
pub fn clone_context(context: &TaskContext) -> TaskContext {
    TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone(),
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        context.runtime_env(),
    )
}

/// A reservation spread evenly over one consumer for each input partition. `FairSpillPool` divides
/// its memory by consumer, so this gets as much as the sorts that it replaces.
///
/// It grows and shrinks until one of two things happens. Before a fallback the sort leaves the
/// pool. Or an operator below reclaims the memory, after which every request is refused.
pub struct SortReservation {
    spread: Mutex<Spread>,
    reclaimed: SetOnce<()>,
}

struct Spread {
    shares: Vec<MemoryReservation>,
    total: usize,
}

impl SortReservation {
    pub fn try_grow(&self, bytes: usize) -> bool {
        let mut spread = self.spread.lock();
        let each = spread.share_of(spread.total + bytes);
        let granted = !self.reclaimed.initialized()
            && spread
                .shares
                .iter()
                .all(|share| share.try_resize(each).is_ok());
        match granted {
            true => spread.total += bytes,
            false => spread.resize_to_total(),
        }
        granted
    }

    pub fn shrink(&self, bytes: usize) {
        let mut spread = self.spread.lock();
        spread.total -= bytes;
        spread.resize_to_total();
    }

    /// Frees the bytes and unregisters the consumers, which makes room for DataFusion's operators.
    pub fn leave(&self) {
        self.spread.lock().shares.clear();
    }

    /// Waits until the pool has taken the bytes back. Their holder must then free them.
    pub async fn until_reclaimed(&self) {
        self.reclaimed.wait().await;
    }

    fn reclaim(&self) {
        if self.spread.lock().total > 0 {
            self.reclaimed.set(()).ok();
            self.leave();
        }
    }
}

impl Spread {
    fn resize_to_total(&self) {
        for share in &self.shares {
            share.resize(self.share_of(self.total));
        }
    }

    fn share_of(&self, total: usize) -> usize {
        total.div_ceil(self.shares.len().max(1))
    }
}

/// The pool that the input sees. Before it refuses a consumer that cannot spill, it reclaims the
/// sorts' memory.
#[derive(Debug)]
struct ReclaimingPool {
    pool: Arc<dyn MemoryPool>,
    reservations: Reservations,
}

impl fmt::Display for ReclaimingPool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.pool, f)
    }
}

impl MemoryPool for ReclaimingPool {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        match self.pool.try_grow(reservation, bytes) {
            Err(_) if !reservation.consumer().can_spill() => {
                self.reservations.reclaim();
                self.pool.try_grow(reservation, bytes)
            }
            answer => answer,
        }
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}
