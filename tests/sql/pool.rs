//! A memory pool that is short for the GPU operator alone.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;

use crate::harness::Session;

impl Session {
    /// A session whose pool refuses the GPU operator everything, and DataFusion's own nothing.
    pub fn starved(runtime: RuntimeEnvBuilder) -> Self {
        let pool = Arc::new(Starving::default());
        Self::with_runtime(runtime.with_memory_pool(pool).build_arc().unwrap())
    }
}

#[derive(Debug, Default)]
struct Starving(UnboundedMemoryPool);

impl fmt::Display for Starving {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Starving {
    fn name(&self) -> &str {
        "starving"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        if reservation.consumer().name().starts_with("GpuSortExec") {
            return resources_err!("nothing for the GPU operator");
        }
        self.0.try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }
}
