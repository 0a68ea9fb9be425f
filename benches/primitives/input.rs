//! Inputs on the device, and the timing of a sort over them.

use bytemuck::Pod;
use datafusion_gpu_sort::device::{DeviceBuffer, KernelArg, Program, Stream};
use datafusion_gpu_sort::primitives::{DoubleBuffer, Segments, Sort};

use crate::Result;

/// As in input.h.
#[derive(Debug, Clone, Copy)]
pub enum Spread {
    Uniform,
    Sorted,
    Reversed,
    AllEqual,
    SixteenValues,
    Zipf,
    /// Floats of a standard normal distribution.
    Normal,
}

/// # Safety
/// The arguments must suit the kernel of this name in input.h.
unsafe fn launch(stream: &Stream, name: &str, arguments: &[&dyn KernelArg]) -> Result {
    let kernel = stream
        .device()
        .load(&Program::new(include_str!("input.h")))?
        .kernel(name)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { stream.launch(&kernel, 2048, 256, 0, arguments) }?)
}

/// Keys or values of 0, 4 or 8 bytes: an input, and the buffers in which a copy of it is sorted.
pub struct Column<T> {
    input: DeviceBuffer<T>,
    pub buffers: DoubleBuffer<T>,
}

impl<T: Pod> Column<T> {
    fn new(stream: &Stream, len: usize, spread: Spread) -> Result<Self> {
        let mut input = stream.zeroed(len)?;
        if size_of::<T>() > 0 {
            let arguments: [&dyn KernelArg; 4] = [
                &input.write_on(stream)?,
                &(len as u64),
                &(spread as u32),
                &(size_of::<T>() as u32),
            ];
            // SAFETY: the buffer has `len` items of this size.
            unsafe { launch(stream, "fill", &arguments) }?;
        }
        Self::of(stream, input)
    }

    fn of(stream: &Stream, input: DeviceBuffer<T>) -> Result<Self> {
        let buffers = DoubleBuffer::new(stream.zeroed(input.len())?, stream.zeroed(input.len())?);
        Ok(Self { input, buffers })
    }

    fn reset(&mut self, stream: &Stream) -> Result {
        Ok(stream.copy(&self.input, self.buffers.current_mut())?)
    }

    fn equals(&self, stream: &Stream, other: &Self) -> Result<bool> {
        let mut differs = stream.zeroed::<u32>(1)?;
        let (ours, theirs) = (self.buffers.current(), other.buffers.current());
        let words = (ours.len().min(theirs.len()) * size_of::<T>() / 4) as u64;
        // SAFETY: both buffers have this many words.
        unsafe {
            launch(
                stream,
                "find_difference",
                &[
                    &ours.read_on(stream)?,
                    &theirs.read_on(stream)?,
                    &words,
                    &differs.write_on(stream)?,
                ],
            )
        }?;
        Ok(stream.download(&differs)? == [0])
    }
}

/// Keys with random values, or with none if `V` is `()`.
pub struct Items<K, V> {
    pub stream: Stream,
    pub keys: Column<K>,
    pub values: Column<V>,
}

impl<K: Pod, V: Pod> Items<K, V> {
    pub fn new(stream: &Stream, len: usize, spread: Spread) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            keys: Column::new(stream, len, spread)?,
            values: Column::new(stream, len, Spread::Uniform)?,
        })
    }

    pub fn len(&self) -> usize {
        self.keys.input.len()
    }

    /// The median of the milliseconds that `run` reports, each time from the input and an idle
    /// GPU, after one run to warm up.
    pub fn median(&mut self, mut run: impl FnMut(&mut Self) -> Result<f64>) -> Result<f64> {
        let runs = (30_000_000 / self.len()).clamp(3, 21) | 1;
        let mut times = Vec::new();
        for _ in 0..=runs {
            self.keys.reset(&self.stream)?;
            self.values.reset(&self.stream)?;
            self.stream.synchronize()?;
            times.push(run(self)?);
        }
        times[1..].sort_by(f64::total_cmp);
        Ok(times[1 + runs / 2])
    }

    /// The milliseconds that `sort` takes.
    pub fn time(&mut self, sort: &impl Sort<K>) -> Result<f64> {
        self.median(
            |Self {
                 stream,
                 keys,
                 values,
             }| {
                let start = stream.record()?;
                sort.sort_pairs(stream, &mut keys.buffers, &mut values.buffers)?;
                Ok(stream.record()?.elapsed_since(&start)?.as_secs_f64() * 1e3)
            },
        )
    }

    /// Fails unless the last sorts of both gave the same keys and values.
    pub fn assert_equals(&self, other: &Self) -> Result {
        if self.keys.equals(&self.stream, &other.keys)?
            && self.values.equals(&self.stream, &other.values)?
        {
            return Ok(());
        }
        Err("two sorts of the same input disagree".into())
    }
}

impl Items<u64, u32> {
    /// The input as keys alone, each of a key, its segment and its value.
    pub fn tagged(&self, segments: &Segments) -> Result<Items<[u64; 2], ()>> {
        let (stream, len) = (&self.stream, self.len());
        let mut tagged = stream.zeroed(len)?;
        // SAFETY: the buffers have these lengths.
        unsafe {
            launch(
                stream,
                "tag",
                &[
                    &self.keys.input.read_on(stream)?,
                    &self.values.input.read_on(stream)?,
                    &(len as u64),
                    &segments.ends().read_on(stream)?,
                    &(segments.len() as u64),
                    &tagged.write_on(stream)?,
                ],
            )?;
        }
        Ok(Items {
            stream: stream.clone(),
            keys: Column::of(stream, tagged)?,
            values: Column::new(stream, len, Spread::Uniform)?,
        })
    }
}
