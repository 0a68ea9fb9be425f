//! HIP's error codes, and the two ways in which the emulator complains.

use std::ffi::CStr;
use std::fmt::Display;

pub type Result<T = ()> = std::result::Result<T, Error>;

macro_rules! errors {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Error { $($name = $code,)* }

        pub fn describe(code: i32) -> &'static CStr {
            match code {
                0 => c"no error",
                $($code => $text,)*
                _ => c"unknown error",
            }
        }
    };
}

errors! {
    InvalidValue = 1, c"invalid argument";
    OutOfMemory = 2, c"out of memory";
    InvalidConfiguration = 9, c"invalid configuration argument";
    NoDevice = 100, c"no ROCm-capable device is detected";
    InvalidDevice = 101, c"invalid device ordinal";
    InvalidImage = 200, c"device kernel image is invalid";
    InvalidContext = 201, c"invalid device context";
    NoBinaryForGpu = 209, c"no kernel image is available for execution on the device";
    InvalidHandle = 400, c"invalid resource handle";
    NotFound = 500, c"named symbol not found";
    NotReady = 600, c"device not ready";
    IllegalAddress = 700, c"an illegal memory access was encountered";
    LaunchOutOfResources = 701, c"too many resources requested for launch";
    Unknown = 999, c"unknown error";
}

impl Error {
    /// Explains a caller's mistake on standard error, since a code says so little.
    pub fn because(self, reason: impl Display) -> Self {
        eprintln!("emulator: {reason}");
        self
    }
}

/// Ends the process, as a kernel fault does before ROCm 7. No fallback can hide that.
pub fn fatal(reason: impl Display) -> ! {
    eprintln!("emulator: {reason}");
    std::process::abort()
}
