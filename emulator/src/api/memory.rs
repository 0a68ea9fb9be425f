//! Allocating, copying and filling.

use super::{Out, Status, answer, call};
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::memory::Place;
use crate::streams::{Handle, Work};

const COHERENT: u32 = 0x4000_0000;
const NON_COHERENT: u32 = 0x8000_0000;

const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;
const DEVICE_TO_DEVICE: u32 = 3;

#[unsafe(no_mangle)]
extern "C" fn hipMemGetInfo(free: Out<usize>, total: Out<usize>) -> Status {
    answer(free, |machine| {
        let used = machine.memory.bytes_in(Place::Gpu(machine.current_gpu()?));
        total.write(machine.device_capacity);
        Ok(machine.device_capacity.saturating_sub(used))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMalloc(address: Out<usize>, bytes: usize) -> Status {
    answer(address, |machine| {
        let gpu = machine.current_gpu()?;
        machine.count_call(gpu, Error::OutOfMemory)?;
        machine
            .memory
            .allocate(Place::Gpu(gpu), bytes, machine.device_capacity)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipHostMalloc(address: Out<usize>, bytes: usize, flags: u32) -> Status {
    answer(address, |machine| {
        if (flags & COHERENT == 0) == (flags & NON_COHERENT == 0) {
            return Err(
                Error::InvalidValue.because("hipHostMalloc needs one of the two coherence flags")
            );
        }
        machine.count_call(machine.current_gpu()?, Error::OutOfMemory)?;
        machine
            .memory
            .allocate(Place::Pinned, bytes, machine.pinned_capacity)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipFree(address: usize) -> Status {
    call(|machine| match machine.memory.place_of(address) {
        Some(Place::Gpu(owner)) => {
            free(machine, address, |gpu| gpu == owner);
            machine.alive(owner).map(drop)
        }
        _ => not_allocated(address, "hipMalloc"),
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipHostFree(address: usize) -> Status {
    call(|machine| match machine.memory.place_of(address) {
        Some(Place::Pinned) => {
            free(machine, address, |_| true);
            Ok(())
        }
        _ => not_allocated(address, "hipHostMalloc"),
    })
}

/// As in HIP, a free first waits for the GPUs that could be using the memory.
fn free(machine: &mut Machine, address: usize, users: impl Fn(usize) -> bool) {
    machine.streams.finish_gpus(users, &machine.memory);
    machine.memory.free(address);
}

fn not_allocated(address: usize, allocator: &str) -> Result {
    match address {
        0 => Ok(()),
        _ => Err(Error::InvalidValue.because(format_args!(
            "{address:#x} is no live result of {allocator}"
        ))),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipMemcpyAsync(
    to: usize,
    from: usize,
    bytes: usize,
    kind: u32,
    stream: Handle,
) -> Status {
    call(|machine| {
        let gpu = machine.gpu_for_work(stream)?;
        machine.count_call(gpu, Error::Unknown)?;
        if bytes == 0 {
            return Ok(());
        }
        let (source, target) = (
            machine.memory.locate(from, bytes)?,
            machine.memory.locate(to, bytes)?,
        );
        let is_here = |place| place == Some(Place::Gpu(gpu));
        let is_host = |place| matches!(place, None | Some(Place::Pinned));
        let fits_kind = match kind {
            HOST_TO_DEVICE => is_host(source) && is_here(target),
            DEVICE_TO_HOST => is_here(source) && is_host(target),
            DEVICE_TO_DEVICE => is_here(source) && is_here(target),
            _ => false,
        };
        if !fits_kind || to == 0 || from == 0 {
            return Err(Error::InvalidValue.because(format_args!(
                "a copy of kind {kind} on GPU {gpu} cannot go from {source:?} to {target:?}"
            )));
        }
        if to.abs_diff(from) < bytes {
            return Err(Error::InvalidValue.because("the two ranges of a copy overlap"));
        }
        // As in HIP, the call is done with pageable memory when it returns.
        let work = match source {
            None => Work::Upload {
                to,
                // SAFETY: the caller's source holds `bytes` bytes.
                staged: unsafe { std::slice::from_raw_parts(from as _, bytes) }.to_vec(),
            },
            Some(_) => Work::Copy {
                to,
                from,
                bytes,
                over_link: kind != DEVICE_TO_DEVICE,
            },
        };
        machine.streams.push(stream, work);
        if target.is_none() && machine.failing_waits == 0 {
            machine.streams.finish(stream, &machine.memory);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemsetAsync(start: usize, byte: i32, bytes: usize, stream: Handle) -> Status {
    call(|machine| {
        let gpu = machine.gpu_for_work(stream)?;
        machine.count_call(gpu, Error::Unknown)?;
        if bytes == 0 {
            return Ok(());
        }
        if machine.memory.locate(start, bytes)? != Some(Place::Gpu(gpu)) {
            return Err(
                Error::InvalidValue.because(format_args!("{start:#x} is not memory of GPU {gpu}"))
            );
        }
        machine.streams.push(
            stream,
            Work::Fill {
                addresses: start..start + bytes,
                byte: byte as u8,
            },
        );
        Ok(())
    })
}
