//! Streams and events.

use super::{Out, Status, answer, call};
use crate::error::Error;
use crate::streams::{Event, Handle, Work};

const DISABLE_TIMING: u32 = 2;

#[unsafe(no_mangle)]
extern "C" fn hipStreamCreateWithFlags(stream: Out<Handle>, _flags: u32) -> Status {
    answer(stream, |machine| {
        let gpu = machine.current_gpu()?;
        Ok(machine.streams.create_stream(gpu))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamDestroy(stream: Handle) -> Status {
    call(|machine| {
        let gpu = machine.streams.gpu_of(stream)?;
        machine.streams.destroy_stream(stream, &machine.memory);
        machine.alive(gpu).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamSynchronize(stream: Handle) -> Status {
    call(|machine| {
        machine.alive(machine.streams.gpu_of(stream)?)?;
        if machine.failing_waits > 0 {
            machine.failing_waits -= 1;
            return Err(Error::Unknown);
        }
        machine.streams.finish(stream, &machine.memory);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> Status {
    call(|machine| {
        machine.gpu_for_work(stream)?;
        if let Some(mark) = machine.streams.event(event)?.mark.clone() {
            machine.streams.push(stream, Work::Await(mark));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipEventCreateWithFlags(event: Out<Handle>, flags: u32) -> Status {
    answer(event, |machine| {
        let gpu = machine.current_gpu()?;
        Ok(machine
            .streams
            .create_event(gpu, flags & DISABLE_TIMING == 0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipEventDestroy(event: Handle) -> Status {
    call(|machine| {
        let gpu = machine.streams.event(event)?.gpu;
        machine.streams.destroy_event(event);
        machine.alive(gpu).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipEventRecord(event: Handle, stream: Handle) -> Status {
    call(|machine| {
        machine.gpu_for_work(stream)?;
        machine.on_current_gpu("event", machine.streams.event(event)?.gpu)?;
        machine.streams.record(event, stream);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipEventSynchronize(event: Handle) -> Status {
    call(|machine| {
        let event = machine.streams.event(event)?;
        machine.alive(event.gpu)?;
        if let Some(mark) = event.mark.clone() {
            // HIP reads the stream on which the event was recorded.
            machine.streams.gpu_of(mark.stream)?;
            machine.streams.run_to(&mark, &machine.memory);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipEventElapsedTime(milliseconds: Out<f32>, start: Handle, stop: Handle) -> Status {
    answer(milliseconds, |machine| {
        let time = |event| {
            let Event {
                gpu,
                timed: true,
                mark: Some(mark),
            } = machine.streams.event(event)?
            else {
                return Err(
                    Error::InvalidHandle.because("the event has no timing, or was never recorded")
                );
            };
            machine.alive(*gpu)?;
            mark.reached.get().copied().ok_or(Error::NotReady)
        };
        Ok(time(stop)?.duration_since(time(start)?).as_secs_f32() * 1000.0)
    })
}
