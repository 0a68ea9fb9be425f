//! Host memory at the speed of a PCIe transfer: huge pages for output, and copies that skip the cache.

mod bulk_copy;
mod pages;
mod slab;

pub(crate) use bulk_copy::{bulk_copy, bulk_fill, with_wide_vectors};
pub(crate) use slab::{Slab, Slabs, touch};
