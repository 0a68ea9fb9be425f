//! Device memory and pinned host memory.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::error::{Error, Result, fatal};
use crate::mapping::{GARBAGE, GUARD, Mapping, bytes_at};

const ALIGNMENT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Gpu(usize),
    Pinned,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gpu(gpu) => write!(formatter, "GPU {gpu}"),
            Self::Pinned => write!(formatter, "pinned memory"),
        }
    }
}

pub struct Allocation {
    pub place: Place,
    pub addresses: Range<usize>,
    mapping: Mapping,
}

impl Allocation {
    /// The guard page cannot cover the few bytes that alignment leaves behind an allocation.
    fn slack(&mut self) -> &mut [u8] {
        // SAFETY: the bytes lie in this mapping, and were never handed out.
        unsafe { bytes_at(self.addresses.end..self.mapping.usable().end) }
    }
}

#[derive(Default)]
pub struct Memory {
    by_start: BTreeMap<usize, Allocation>,
    pub peak_device_bytes: usize,
}

impl Memory {
    pub fn allocate(&mut self, place: Place, bytes: usize, capacity: usize) -> Result<usize> {
        if bytes == 0 {
            return Ok(0);
        }
        if bytes > capacity.saturating_sub(self.bytes_in(place)) {
            return Err(Error::OutOfMemory);
        }
        let mapping = Mapping::new(bytes).ok_or(Error::OutOfMemory)?;
        let addresses = mapping.tail(bytes, ALIGNMENT);
        let start = addresses.start;
        if place != Place::Pinned {
            // SAFETY: the mapping is new.
            unsafe { bytes_at(addresses.clone()) }.fill(GARBAGE);
        }
        let mut allocation = Allocation {
            place,
            addresses,
            mapping,
        };
        allocation.slack().fill(GARBAGE);
        self.by_start.insert(start, allocation);
        self.peak_device_bytes = self.peak_device_bytes.max(self.device_bytes());
        Ok(start)
    }

    pub fn place_of(&self, start: usize) -> Option<Place> {
        self.by_start.get(&start).map(|allocation| allocation.place)
    }

    pub fn free(&mut self, start: usize) {
        if let Some(mut allocation) = self.by_start.remove(&start)
            && allocation.slack().iter().any(|&byte| byte != GARBAGE)
        {
            let bytes = allocation.addresses.len();
            fatal(format_args!(
                "something wrote past the end of an allocation of {bytes} bytes"
            ));
        }
    }

    /// The allocation that holds `address`, or whose guard does.
    pub fn around(&self, address: usize) -> Option<&Allocation> {
        let (_, allocation) = self.by_start.range(..=address).next_back()?;
        (address < allocation.mapping.usable().end + GUARD).then_some(allocation)
    }

    /// Where a range lies, or `None` for pageable host memory.
    pub fn locate(&self, start: usize, bytes: usize) -> Result<Option<Place>> {
        let Some(Allocation {
            place, addresses, ..
        }) = self.around(start)
        else {
            return Ok(None);
        };
        if bytes > addresses.end.saturating_sub(start) {
            let (offset, size) = (start - addresses.start, addresses.len());
            return Err(Error::InvalidValue.because(format_args!(
                "{bytes} bytes at offset {offset} overrun an allocation of {size} bytes"
            )));
        }
        Ok(Some(*place))
    }

    pub fn bytes_in(&self, place: Place) -> usize {
        self.bytes_where(|other| other == place)
    }

    pub fn device_bytes(&self) -> usize {
        self.bytes_where(|place| place != Place::Pinned)
    }

    fn bytes_where(&self, wanted: impl Fn(Place) -> bool) -> usize {
        let allocations = self
            .by_start
            .values()
            .filter(|allocation| wanted(allocation.place));
        allocations
            .map(|allocation| allocation.addresses.len())
            .sum()
    }
}
