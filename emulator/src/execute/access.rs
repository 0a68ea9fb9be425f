//! Which addresses a kernel may use. Under `EMULATOR_SANITIZE`, it asks before each load and store.

use std::ops::Range;

use super::Running;
use super::fiber::STACK_BYTES;
use crate::memory::Place;

pub extern "C" fn may_access(start: usize, bytes: usize) -> bool {
    let running = Running::current();
    let covers =
        |range: &Range<usize>| range.start <= start && start.saturating_add(bytes) <= range.end;
    let stack_pointer = (&raw const running).addr();
    let reachable = [Place::Gpu(running.launch.kernel.gpu), Place::Pinned];
    covers(&(stack_pointer..stack_pointer + STACK_BYTES))
        || covers(&running.launch.record_addresses())
        || running.shared.borrow().variables().any(covers)
        || (running.memory.around(start)).is_some_and(|allocation| {
            covers(&allocation.addresses) && reachable.contains(&allocation.place)
        })
}

pub extern "C" fn refuse_access(address: usize) -> ! {
    let running = Running::current();
    match running.memory.around(address) {
        Some(allocation) => running.fault(format_args!(
            "bad access at byte {} of an allocation of {} bytes in {}",
            address - allocation.addresses.start,
            allocation.addresses.len(),
            allocation.place
        )),
        None => running.fault(format_args!("bad or misaligned access at {address:#x}")),
    }
}
