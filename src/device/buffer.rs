//! Typed device memory.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::driver::Transfer;
use super::meter::Charge;
use super::pool::{Block, Pool};
use super::{Assertions, Device, KernelType, Stream};
use crate::{Error, Result};

/// An array in a GPU's memory.
///
/// It remembers the streams that use it. A stream that reads it waits for the last write, one that
/// writes waits for all earlier use, and dropping it while work is queued is safe.
pub struct DeviceBuffer<T> {
    device: Device,
    block: ManuallyDrop<Block>,
    len: usize,
    _charge: Option<Charge>,
    _items: PhantomData<T>,
}

impl<T: Pod> DeviceBuffer<T> {
    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The GPU that holds it.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The address for work on `stream` that reads. Queue the work before the borrow ends.
    pub fn read_on(&self, stream: &Stream) -> Result<DevicePtr<T>> {
        self.device.context().check_owns(stream.context())?;
        let queue = stream.queue();
        let mut users = self.block.users.lock();
        if !users.iter().any(|user| user.is(queue)) {
            queue.follow(&users[0])?;
            users.push(Arc::clone(queue));
        }
        Ok(DevicePtr::new(self.block.address))
    }

    /// The address for work on `stream` that writes. Queue the work before the buffer's next use.
    pub fn write_on(&mut self, stream: &Stream) -> Result<DevicePtr<T>> {
        self.device.context().check_owns(stream.context())?;
        let queue = stream.queue();
        let users = self.block.users.get_mut();
        users.iter().try_for_each(|user| queue.follow(user))?;
        users.clear();
        users.push(Arc::clone(queue));
        Ok(DevicePtr::new(self.block.address))
    }

    /// The same bytes as items of another type, if they divide evenly.
    pub fn cast<U: Pod>(mut self) -> Result<DeviceBuffer<U>> {
        if size_of::<U>() == 0 || !self.bytes().is_multiple_of(size_of::<U>()) {
            return Err(Error::InvalidArgument(format!(
                "{} bytes are not whole items of {}",
                self.bytes(),
                size_of::<U>()
            )));
        }
        let (device, len, _charge) = (
            self.device,
            self.bytes() / size_of::<U>(),
            self._charge.take(),
        );
        // SAFETY: the old buffer is never dropped, so the block has one owner.
        let block =
            ManuallyDrop::new(unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).block) });
        Ok(DeviceBuffer {
            device,
            block,
            len,
            _charge,
            _items: PhantomData,
        })
    }

    fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        self.device.pool().give_back(block);
    }
}

impl<T> fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "[{}; {}] on {:?}",
            std::any::type_name::<T>(),
            self.len,
            self.device
        )
    }
}

impl Stream {
    /// A buffer of `len` items with whatever the memory last held.
    pub(crate) fn uninit<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let device = self.device();
        let bytes = len
            .checked_mul(size_of::<T>())
            .filter(|bytes| *bytes <= device.info().memory);
        let bytes = Pool::block_size(bytes.ok_or_else(|| {
            Error::DeviceMemory(format!(
                "{len} items of {} bytes are more than {device:?} holds",
                size_of::<T>()
            ))
        })?);
        let footprint = self.meter().and_then(|meter| meter.footprint);
        let block = ManuallyDrop::new(device.pool().take(self.queue(), bytes, footprint)?);
        let _charge = self.meter().map(|meter| meter.charge(bytes));
        let mut buffer = DeviceBuffer {
            device,
            block,
            len,
            _charge,
            _items: PhantomData,
        };
        buffer.write_on(self)?;
        Ok(buffer)
    }

    /// A buffer of `len` zeros.
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.uninit(len)?;
        self.fill_bytes(&mut buffer, 0)?;
        Ok(buffer)
    }

    /// Sets every byte of `buffer`.
    pub fn fill_bytes<T: Pod>(&self, buffer: &mut DeviceBuffer<T>, byte: u8) -> Result<()> {
        let address = buffer.write_on(self)?.address();
        if buffer.bytes() == 0 {
            return Ok(());
        }
        let handle = self.queue().handle();
        // SAFETY: the range is the buffer's, and it is claimed for this stream.
        self.context()
            .call(|driver| unsafe { driver.fill(handle, address, byte, buffer.bytes()) })
    }

    /// A buffer with a copy of `items`. It waits for the stream.
    pub fn upload<T: Pod>(&self, items: &[T]) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.uninit(items.len())?;
        let to = buffer.write_on(self)?.address();
        // SAFETY: both ends have this size, and `items` outlives the wait.
        unsafe {
            self.transfer(
                Transfer::Upload {
                    from: items.as_ptr().cast(),
                    to,
                },
                buffer.bytes(),
            )
        }?;
        self.synchronize().inspect_err(|_| drop(self.drain()))?;
        Ok(buffer)
    }

    /// A copy of `buffer` on the host. It waits for the stream.
    pub fn download<T: Pod>(&self, buffer: &DeviceBuffer<T>) -> Result<Vec<T>> {
        let from = buffer.read_on(self)?.address();
        let mut items = vec![T::zeroed(); buffer.len];
        // SAFETY: both ends have this size, and `items` outlives the wait.
        unsafe {
            self.transfer(
                Transfer::Download {
                    from,
                    to: items.as_mut_ptr().cast(),
                },
                buffer.bytes(),
            )
        }?;
        if let Err(error) = self.synchronize() {
            if self.drain().is_err() {
                // The copy may still be queued, and would write to freed memory.
                std::mem::forget(items);
            }
            return Err(error);
        }
        Ok(items)
    }

    /// Copies one buffer over another of the same length.
    pub fn copy<T: Pod>(
        &self,
        source: &DeviceBuffer<T>,
        target: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        if source.len != target.len {
            return Err(Error::InvalidArgument(format!(
                "cannot copy {} items over {}",
                source.len, target.len
            )));
        }
        let (from, to) = (
            source.read_on(self)?.address(),
            target.write_on(self)?.address(),
        );
        // SAFETY: both buffers have this size and are claimed for this stream.
        unsafe { self.transfer(Transfer::Within { from, to }, source.bytes()) }
    }
}

/// A device address, as a kernel argument or a field of one. The default is null.
#[repr(transparent)]
pub struct DevicePtr<T>(u64, PhantomData<fn() -> T>);

impl<T> DevicePtr<T> {
    /// The null pointer.
    pub const NULL: Self = Self::new(0);

    const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The address as a number.
    pub fn address(self) -> u64 {
        self.0
    }

    /// The address `items` further on.
    #[must_use]
    pub fn offset(self, items: usize) -> Self {
        Self::new(self.0 + (items * size_of::<T>()) as u64)
    }

    /// The same address for another type.
    pub fn cast<U>(self) -> DevicePtr<U> {
        DevicePtr::new(self.0)
    }
}

impl<T> Clone for DevicePtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DevicePtr<T> {}

impl<T> Default for DevicePtr<T> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<T> fmt::Debug for DevicePtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl<T: KernelType> KernelType for DevicePtr<T> {
    fn name() -> String {
        "gpu_sort_abi::Pointer".into()
    }

    fn assert_layout(assertions: &mut Assertions) {
        T::assert_layout(assertions);
    }
}

// SAFETY: it is a transparent `u64`.
unsafe impl<T> Zeroable for DevicePtr<T> {}
// SAFETY: it is a transparent `u64`.
unsafe impl<T: 'static> Pod for DevicePtr<T> {}
