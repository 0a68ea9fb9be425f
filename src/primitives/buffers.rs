//! The forms in which a sort takes its keys and values.

use bytemuck::Pod;

use super::InvalidSort;
use crate::Result;
use crate::device::DeviceBuffer;

/// Where a sort reads its keys or values, and where it leaves them.
///
/// The sorts take anything that converts to it, and keys and values need not have the same form.
#[derive(Debug)]
pub enum Buffers<'a, T> {
    /// From `&mut buffer`. The sort takes a spare buffer of the same size from the device's pool.
    InPlace(&'a mut DeviceBuffer<T>),
    /// From `(&input, &mut output)`. The input stays unchanged, and the sort takes a spare buffer.
    Copy(&'a DeviceBuffer<T>, &'a mut DeviceBuffer<T>),
    /// From `&mut double_buffer`. The sort needs no spare, and its result is the current buffer.
    Double(&'a mut DoubleBuffer<T>),
}

impl<'a, T> From<&'a mut DeviceBuffer<T>> for Buffers<'a, T> {
    fn from(buffer: &'a mut DeviceBuffer<T>) -> Self {
        Self::InPlace(buffer)
    }
}

impl<'a, T> From<(&'a DeviceBuffer<T>, &'a mut DeviceBuffer<T>)> for Buffers<'a, T> {
    fn from((input, output): (&'a DeviceBuffer<T>, &'a mut DeviceBuffer<T>)) -> Self {
        Self::Copy(input, output)
    }
}

impl<'a, T> From<&'a mut DoubleBuffer<T>> for Buffers<'a, T> {
    fn from(buffers: &'a mut DoubleBuffer<T>) -> Self {
        Self::Double(buffers)
    }
}

/// Two buffers of one length, and a selector that names the one with the data.
///
/// A sort overwrites the alternate buffer, and may switch the selector where that saves a copy.
/// A segmented sort never switches it.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::{DoubleBuffer, RadixSort, Sort};
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// let mut keys = DoubleBuffer::new(stream.upload(&[3u64, 1, 2])?, stream.zeroed(3)?);
/// RadixSort::new().sort_keys(&stream, &mut keys)?;
/// assert_eq!(stream.download(keys.current())?, [1, 2, 3]);
/// # Ok::<(), datafusion_gpu_sort::Error>(())
/// ```
#[derive(Debug)]
pub struct DoubleBuffer<T> {
    buffers: [DeviceBuffer<T>; 2],
    selector: usize,
}

impl<T: Pod> DoubleBuffer<T> {
    /// A pair whose selector is 0, which names `current`.
    pub fn new(current: DeviceBuffer<T>, alternate: DeviceBuffer<T>) -> Self {
        Self {
            buffers: [current, alternate],
            selector: 0,
        }
    }

    /// Which of the two, in the order given to [`new`](Self::new), is current.
    pub fn selector(&self) -> usize {
        self.selector
    }

    /// Makes buffer 0 or 1 the current one.
    pub fn select(&mut self, selector: usize) -> Result<()> {
        if selector > 1 {
            return Err(InvalidSort::Selector(selector).into());
        }
        self.selector = selector;
        Ok(())
    }

    /// Makes the alternate buffer the current one.
    pub fn switch(&mut self) {
        self.selector ^= 1;
    }

    /// The buffer with the data.
    pub fn current(&self) -> &DeviceBuffer<T> {
        &self.buffers[self.selector]
    }

    /// The buffer with the data, for writing.
    pub fn current_mut(&mut self) -> &mut DeviceBuffer<T> {
        &mut self.buffers[self.selector]
    }

    /// The other buffer, whose contents mean nothing after a sort.
    pub fn alternate_mut(&mut self) -> &mut DeviceBuffer<T> {
        &mut self.buffers[self.selector ^ 1]
    }

    /// The buffer with the data. The other is dropped.
    pub fn into_current(self) -> DeviceBuffer<T> {
        let [first, second] = self.buffers;
        if self.selector == 0 { first } else { second }
    }
}
