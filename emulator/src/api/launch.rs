//! Loading and launching kernels.

use std::ffi::{CStr, c_char, c_void};

use super::{Out, Status, answer, call};
use crate::error::{Error, Result};
use crate::execute::Launch;
use crate::module::Module;
use crate::streams::{Handle, Work};

/// Handles count from 1, since 0 is null.
fn register<T>(list: &mut Vec<T>, item: T) -> Handle {
    list.push(item);
    list.len()
}

fn look_up<T>(list: &[T], handle: Handle) -> Result<&T> {
    list.get(handle.wrapping_sub(1)).ok_or(Error::InvalidHandle)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipModuleLoadData(module: Out<Handle>, image: *const u8) -> Status {
    answer(module, |machine| {
        // SAFETY: the caller passes a code object.
        let module = unsafe { Module::load(image, machine.current_gpu()?) }?;
        Ok(register(&mut machine.modules, module))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipModuleGetFunction(
    function: Out<Handle>,
    module: Handle,
    name: *const c_char,
) -> Status {
    answer(function, |machine| {
        // SAFETY: the caller passes a C string.
        let kernel = look_up(&machine.modules, module)?.kernel(unsafe { CStr::from_ptr(name) })?;
        machine.on_current_gpu("module", kernel.gpu)?;
        Ok(register(&mut machine.kernels, kernel))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipModuleLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Handle,
    parameters: *const *const c_void,
    extra: *const *const c_void,
) -> Status {
    call(|machine| {
        let gpu = machine.gpu_for_work(stream)?;
        let kernel = look_up(&machine.kernels, function)?.clone();
        machine.on_current_gpu("kernel", kernel.gpu)?;
        if !extra.is_null() || (block_y, block_z) != (1, 1) {
            return Err(Error::InvalidValue
                .because("only kernelParams and blocks of one dimension are emulated"));
        }
        machine.count_call(gpu, Error::LaunchOutOfResources)?;
        let grid = [grid_x, grid_y, grid_z];
        // SAFETY: the caller passes a pointer to each of the kernel's arguments.
        let launch =
            unsafe { Launch::new(kernel, grid, block_x, shared_bytes as usize, parameters) }?;
        machine.launches += 1;
        machine.streams.push(stream, Work::Launch(launch));
        Ok(())
    })
}
