//! What a test can ask and change, beyond HIP. A getter is `fn() -> u64`, a setter `fn(u64)`.

use crate::machine::machine;
use crate::memory::Place;

#[unsafe(no_mangle)]
extern "C" fn emulator_initialized() -> u64 {
    machine().initialized.into()
}

#[unsafe(no_mangle)]
extern "C" fn emulator_device_bytes() -> u64 {
    machine().memory.device_bytes() as u64
}

#[unsafe(no_mangle)]
extern "C" fn emulator_peak_device_bytes() -> u64 {
    machine().memory.peak_device_bytes as u64
}

#[unsafe(no_mangle)]
extern "C" fn emulator_reset_peak() {
    let memory = &mut machine().memory;
    memory.peak_device_bytes = memory.device_bytes();
}

#[unsafe(no_mangle)]
extern "C" fn emulator_pinned_bytes() -> u64 {
    machine().memory.bytes_in(Place::Pinned) as u64
}

#[unsafe(no_mangle)]
extern "C" fn emulator_streams() -> u64 {
    machine().streams.live_streams() as u64
}

#[unsafe(no_mangle)]
extern "C" fn emulator_events() -> u64 {
    machine().streams.live_events() as u64
}

#[unsafe(no_mangle)]
extern "C" fn emulator_queued_work() -> u64 {
    machine().streams.queued_work() as u64
}

#[unsafe(no_mangle)]
extern "C" fn emulator_calls() -> u64 {
    machine().calls
}

#[unsafe(no_mangle)]
extern "C" fn emulator_launches() -> u64 {
    machine().launches
}

#[unsafe(no_mangle)]
extern "C" fn emulator_set_memory(bytes: u64) {
    machine().device_capacity = bytes as usize;
}

#[unsafe(no_mangle)]
extern "C" fn emulator_set_pinned(bytes: u64) {
    machine().pinned_capacity = bytes as usize;
}

/// Fails the nth allocation, copy, fill or launch from now. 0 fails none.
#[unsafe(no_mangle)]
extern "C" fn emulator_fail_call(nth: u64) {
    arm(nth, false);
}

/// Like `emulator_fail_call`, and all later calls on that GPU fail too.
#[unsafe(no_mangle)]
extern "C" fn emulator_fail_sticky(nth: u64) {
    arm(nth, true);
}

/// Fails the next waits for a stream. Its work stays queued, even a copy to pageable memory.
#[unsafe(no_mangle)]
extern "C" fn emulator_fail_waits(count: u64) {
    machine().failing_waits = count;
}

#[unsafe(no_mangle)]
extern "C" fn emulator_revive() {
    machine().dead_gpus.clear();
}

fn arm(nth: u64, sticky: bool) {
    let mut machine = machine();
    machine.failing_call = machine.calls.saturating_add(nth);
    machine.failure_is_sticky = sticky;
}
