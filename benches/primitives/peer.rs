//! Calls into a library built from cub.cu.

use bytemuck::Pod;
use datafusion_gpu_sort::device::Stream;
use datafusion_gpu_sort::primitives::{DoubleBuffer, Segments};
use libloading::Library;

use crate::Result;
use crate::input::Items;

/// As in cub.cu.
#[derive(Default)]
#[repr(C)]
struct Call {
    keys: [u64; 2],
    values: [u64; 2],
    begins: u64,
    ends: u64,
    count: u32,
    segments: u32,
    segment_bits: u32,
    selector: u32,
    milliseconds: f32,
}

pub struct Cub(Library);

impl Cub {
    pub fn load(path: &str) -> Result<Self> {
        // SAFETY: the user names a build of cub.cu.
        Ok(Self(unsafe { Library::new(path) }?))
    }

    /// The milliseconds that the library's `function` takes, whose types must be those of `items`.
    pub fn time<K: Pod, V: Pod>(
        &self,
        function: &str,
        items: &mut Items<K, V>,
        segments: Option<&Segments>,
    ) -> Result<f64> {
        // SAFETY: every function in cub.cu has this type.
        let function = unsafe {
            self.0
                .get::<unsafe extern "C" fn(*mut Call) -> i32>(function)
        }?;
        items.median(|items| {
            let stream = &items.stream;
            let mut call = Call {
                count: items.len() as u32,
                keys: addresses(stream, &mut items.keys.buffers)?,
                values: addresses(stream, &mut items.values.buffers)?,
                ..Call::default()
            };
            if let Some(segments) = segments {
                call.begins = segments.begins().read_on(stream)?.address();
                call.ends = segments.ends().read_on(stream)?.address();
                call.segments = segments.len() as u32;
                call.segment_bits = call.segments.next_power_of_two().ilog2();
            }
            // SAFETY: the stream is idle, and the function waits for its own work.
            let status = unsafe { function(&mut call) };
            if status != 0 {
                return Err(format!("CUB failed with CUDA error {status}").into());
            }
            if call.selector == 1 {
                items.keys.buffers.switch();
                items.values.buffers.switch();
            }
            Ok(call.milliseconds.into())
        })
    }
}

fn addresses<T: Pod>(stream: &Stream, buffers: &mut DoubleBuffer<T>) -> Result<[u64; 2]> {
    if size_of::<T>() == 0 {
        return Ok([0; 2]);
    }
    Ok([
        buffers.current_mut().write_on(stream)?.address(),
        buffers.alternate_mut().write_on(stream)?.address(),
    ])
}
