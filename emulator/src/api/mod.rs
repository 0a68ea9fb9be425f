//! The exported C functions. Their pointer arguments must be valid in the way that HIP documents.

mod control;
mod device;
mod launch;
mod memory;
mod rtc;
mod streams;

use std::mem::MaybeUninit;

use crate::error::Result;
use crate::machine::{Machine, machine};

type Status = i32;
type Out<'a, T> = &'a mut MaybeUninit<T>;

fn call(body: impl FnOnce(&mut Machine) -> Result) -> Status {
    body(&mut machine()).map_or_else(|error| error as Status, |()| 0)
}

/// A call with one result.
fn answer<T>(out: Out<T>, body: impl FnOnce(&mut Machine) -> Result<T>) -> Status {
    call(|machine| body(machine).map(|value| _ = out.write(value)))
}
