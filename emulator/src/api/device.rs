//! Finding and choosing a GPU.

use std::ffi::c_char;

use super::{Out, Status, answer, call};
use crate::arch;
use crate::error::{self, Error, Result};
use crate::machine::CURRENT_GPU;
use crate::settings::SETTINGS;

fn gpu_count() -> Result<usize> {
    Some(SETTINGS.gpus.len())
        .filter(|&count| count > 0)
        .ok_or(Error::NoDevice)
}

fn gpu_index(ordinal: i32) -> Result<usize> {
    let count = gpu_count()?;
    usize::try_from(ordinal)
        .ok()
        .filter(|&gpu| gpu < count)
        .ok_or(Error::InvalidDevice)
}

#[unsafe(no_mangle)]
extern "C" fn hipInit(flags: u32) -> Status {
    call(|machine| {
        machine.initialized = true;
        gpu_count()?;
        if flags == 0 {
            Ok(())
        } else {
            Err(Error::InvalidValue)
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDeviceCount(count: Out<i32>) -> Status {
    count.write(SETTINGS.gpus.len() as i32);
    call(|_| gpu_count().map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn hipSetDevice(ordinal: i32) -> Status {
    match gpu_index(ordinal) {
        Ok(gpu) => CURRENT_GPU.set(Some(gpu)),
        Err(error) => return error as Status,
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDevicePropertiesR0600(properties: Out<[u8; 1472]>, ordinal: i32) -> Status {
    answer(properties, |machine| {
        let model = &SETTINGS.gpus[gpu_index(ordinal)?];
        let name = format!("Emulated AMD {}", arch::without_features(&model.arch));
        let fields: [(usize, &[u8]); 7] = [
            (0, name.as_bytes()),
            (288, &machine.device_capacity.to_ne_bytes()),
            (296, &arch::SHARED_BYTES.to_ne_bytes()),
            (308, &arch::wave_lanes(&model.arch).to_ne_bytes()),
            (388, &(arch::MULTIPROCESSORS as i32).to_ne_bytes()),
            (396, &i32::from(model.integrated).to_ne_bytes()),
            (1160, model.arch.as_bytes()),
        ];
        let mut properties = [0; 1472];
        for (offset, bytes) in fields {
            properties[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(properties)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: Status) -> *const c_char {
    error::describe(code).as_ptr()
}
