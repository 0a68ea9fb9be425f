//! Checks our HIP declarations against the ones that bindgen made from AMD's headers.

use std::alloc::Layout;
use std::any::{type_name, type_name_of_val};
use std::mem::offset_of;

use cubecl_hip_sys as amd;

use super::api::{self, Api, Properties};
use super::{Hip, runtime_path};
use crate::device::compiler::Rtc;
use crate::device::library;

/// A function's type without what the ABI ignores: `const`, and the names of handles and structs.
fn shape(signature: &str) -> String {
    let words = signature.split_inclusive([' ', '(', ')', ',']);
    words
        .map(|word| match word.trim_end_matches([' ', '(', ')', ',']) {
            "*const" => "*mut ".to_owned(),
            path if path.contains("::") => word.replace(path, "struct"),
            _ => word.to_owned(),
        })
        .collect()
}

fn field_type<Table, Field>(_: fn(&Table) -> &Field) -> &'static str {
    type_name::<Field>()
}

/// Compares every function of a table with AMD's. Each `_` stands for an argument.
macro_rules! assert_signatures {
    ($table:ty { $($ours:ident = $theirs:ident($($argument:tt)*),)* }) => {
        let names = [$(stringify!($ours)),*];
        assert_eq!(size_of::<$table>(), names.len() * size_of::<fn()>(), "a function has no check");
        $(
            let theirs = amd::$theirs as unsafe extern "C" fn($($argument)*) -> _;
            let ours = field_type(|table: &$table| &table.$ours);
            assert_eq!(shape(ours), shape(type_name_of_val(&theirs)), stringify!($theirs));
        )*
    };
    ($table:ty { $($name:ident $arguments:tt,)* }) => {
        assert_signatures!($table { $($name = $name $arguments,)* })
    };
}

#[test]
fn shapes_keep_what_the_abi_sees() {
    let plain = shape(type_name::<fn(*mut Api, u32)>());
    assert_eq!(plain, shape(type_name::<fn(*const Rtc, u32)>()));
    assert_ne!(plain, shape(type_name::<fn(*mut *mut Api, u32)>()));
    assert_ne!(plain, shape(type_name::<fn(*mut Api, u64)>()));
}

#[test]
fn runtime_signatures_match() {
    assert_signatures!(Api {
        hipInit(_),
        hipGetErrorString(_),
        hipGetDeviceCount(_),
        hipGetDevicePropertiesR0600(_, _),
        hipSetDevice(_),
        hipMemGetInfo(_, _),
        hipMalloc(_, _),
        hipFree(_),
        hipHostMalloc(_, _, _),
        hipHostFree(_),
        hipMemcpyAsync(_, _, _, _, _),
        hipMemsetAsync(_, _, _, _),
        hipStreamCreateWithFlags(_, _),
        hipStreamDestroy(_),
        hipStreamSynchronize(_),
        hipStreamWaitEvent(_, _, _),
        hipEventCreateWithFlags(_, _),
        hipEventDestroy(_),
        hipEventRecord(_, _),
        hipEventSynchronize(_),
        hipEventElapsedTime(_, _, _),
        hipModuleLoadData(_, _),
        hipModuleGetFunction(_, _, _),
        hipModuleLaunchKernel(_, _, _, _, _, _, _, _, _, _, _),
    });
}

#[test]
fn compiler_signatures_match() {
    assert_signatures!(Rtc {
        CreateProgram = hiprtcCreateProgram(_, _, _, _, _, _),
        CompileProgram = hiprtcCompileProgram(_, _, _),
        GetProgramLogSize = hiprtcGetProgramLogSize(_, _),
        GetProgramLog = hiprtcGetProgramLog(_, _),
        DestroyProgram = hiprtcDestroyProgram(_),
    });
}

#[test]
fn constants_match() {
    assert_eq!(api::SUCCESS, amd::hipError_t_hipSuccess);
    assert_eq!(api::OUT_OF_MEMORY, amd::hipError_t_hipErrorOutOfMemory);
    assert_eq!(api::NO_DEVICE, amd::hipError_t_hipErrorNoDevice);
    assert_eq!(
        api::HOST_TO_DEVICE,
        amd::hipMemcpyKind_hipMemcpyHostToDevice
    );
    assert_eq!(
        api::DEVICE_TO_HOST,
        amd::hipMemcpyKind_hipMemcpyDeviceToHost
    );
    assert_eq!(
        api::DEVICE_TO_DEVICE,
        amd::hipMemcpyKind_hipMemcpyDeviceToDevice
    );
    assert_eq!(api::STREAM_NON_BLOCKING, amd::hipStreamNonBlocking);
    assert_eq!(api::EVENT_DISABLE_TIMING, amd::hipEventDisableTiming);
    assert_eq!(api::EVENT_RELEASE_TO_SYSTEM, amd::hipEventReleaseToSystem);
    assert_eq!(api::HOST_PORTABLE, amd::hipHostMallocPortable);
    assert_eq!(api::HOST_COHERENT, amd::hipHostMallocCoherent);
}

#[test]
fn properties_have_amds_layout() {
    type Theirs = amd::hipDeviceProp_tR0600;
    fn field_size<Struct, Field>(_: fn(&Struct) -> &Field) -> usize {
        size_of::<Field>()
    }
    macro_rules! assert_fields {
        ($($ours:ident = $theirs:ident,)*) => {$(
            assert_eq!(
                (offset_of!(Properties, $ours), field_size(|ours: &Properties| &ours.$ours)),
                (offset_of!(Theirs, $theirs), field_size(|theirs: &Theirs| &theirs.$theirs)),
                stringify!($theirs)
            );
        )*};
    }
    assert_eq!(Layout::new::<Properties>(), Layout::new::<Theirs>());
    assert_fields! {
        name = name,
        total_memory = totalGlobalMem,
        shared_memory_per_block = sharedMemPerBlock,
        warp_size = warpSize,
        multiprocessors = multiProcessorCount,
        integrated = integrated,
        architecture = gcnArchName,
    }
}

#[test]
#[ignore = "needs the real ROCm libraries"]
fn the_real_runtime_has_every_function() {
    let hip = Hip::load().unwrap();
    let library = library::load(&runtime_path().unwrap()).unwrap();
    // SAFETY: the function is looked up and never called.
    let unused_by_us = unsafe { library::function::<fn()>(library, "", "hipGraphCreate") };
    assert!(unused_by_us.is_ok(), "this is a stand-in for ROCm");
    let refusal = hip
        .check("call", amd::hipError_t_hipErrorInvalidValue)
        .unwrap_err();
    assert!(
        refusal.to_string().contains("invalid argument"),
        "{refusal}"
    );
}
