//! Times the device sorts with device events.
//!
//! ```text
//! cargo bench --no-default-features --bench primitives -- tune [FILTER...]
//! cargo bench --no-default-features --bench primitives -- cub LIBRARY [FILTER...]
//! ```
//!
//! With filters, only the cases whose name holds one of them run. docs/primitives.md says more.

mod input;
mod peer;
mod tune;
mod versus;

use datafusion_gpu_sort::device::{Device, DeviceSelector};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The words that pick cases.
#[derive(Clone, Copy)]
struct Filter<'a>(&'a [&'a str]);

impl Filter<'_> {
    fn allows(self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|word| name.contains(word))
    }
}

fn main() -> Result {
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let open = || -> Result<_> {
        let device = Device::open(&DeviceSelector::Auto)?;
        println!("{} ({})", device.info().name, device.info().target.arch);
        Ok(device.stream()?)
    };
    match arguments[..] {
        ["tune", ref words @ ..] => tune::run(&open()?, Filter(words)),
        ["cub", library, ref words @ ..] => {
            versus::run(&open()?, &peer::Cub::load(library)?, Filter(words))
        }
        _ => {
            println!("usage: primitives tune [FILTER...] | primitives cub LIBRARY [FILTER...]");
            Ok(())
        }
    }
}
