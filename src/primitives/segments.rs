//! The ranges of a buffer that a segmented sort orders one by one.

use super::{InvalidSort, launch};
use crate::Result;
use crate::device::{Blocks, DeviceBuffer, DevicePtr, Stream, kernel_struct};

/// The block size of the kernels that sort the short segments and list the others.
pub(super) const SHORT_THREADS: u32 = 128;

/// Ranges of a buffer that do not overlap. They may be empty, in any order, and have gaps.
///
/// They are checked once, when they are made, which waits for the stream. Any number of sorts can
/// then use them without waiting. A sort gives each to a warp, a block or the whole GPU, by its
/// length.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::{RadixSort, Segments, Sort};
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// let segments = Segments::from_ranges(&stream, [3..5, 0..2])?;
/// let mut keys = stream.upload(&[9u32, 8, 7, 6, 5])?;
/// RadixSort::new().segments(&segments).sort_keys(&stream, &mut keys)?;
/// assert_eq!(stream.download(&keys)?, [8, 9, 7, 5, 6]);
/// # Ok::<(), datafusion_gpu_sort::Error>(())
/// ```
#[derive(Debug)]
pub struct Segments {
    pub(super) begins: DeviceBuffer<u32>,
    pub(super) ends: DeviceBuffer<u32>,
    /// The greatest end offset, which a buffer's length must reach.
    pub(super) extent: u32,
    pub(super) longest: u32,
}

kernel_struct! {
    pub(super) struct SegmentsArgument as "Segments" {
        pub begins: DevicePtr<u32>,
        pub ends: DevicePtr<u32>,
        pub count: u64,
    }
}

impl Segments {
    /// The segments `begins[i]..ends[i]`, with no check and no wait.
    ///
    /// # Safety
    /// The buffers must have one length. No segment may end before it begins, overlap another, or
    /// leave a buffer that is sorted with these.
    pub unsafe fn new_unchecked(begins: DeviceBuffer<u32>, ends: DeviceBuffer<u32>) -> Self {
        Self {
            begins,
            ends,
            extent: 0,
            longest: u32::MAX,
        }
    }

    /// The number of segments.
    pub fn len(&self) -> usize {
        self.begins.len()
    }

    /// Whether there are no segments.
    pub fn is_empty(&self) -> bool {
        self.begins.is_empty()
    }

    /// Each segment's first place.
    pub fn begins(&self) -> &DeviceBuffer<u32> {
        &self.begins
    }

    /// The place after each segment's last.
    pub fn ends(&self) -> &DeviceBuffer<u32> {
        &self.ends
    }

    pub(super) fn longest(&self) -> u32 {
        if self.is_empty() { 0 } else { self.longest }
    }

    /// Refuses a buffer that is too short, and a stream of another device.
    pub(super) fn check_fit(&self, stream: &Stream, len: usize) -> Result<()> {
        self.argument(stream)?;
        match self.extent as usize {
            end if end > len => Err(InvalidSort::SegmentOutside { end, len }.into()),
            _ => Ok(()),
        }
    }

    pub(super) fn argument(&self, stream: &Stream) -> Result<SegmentsArgument> {
        Ok(SegmentsArgument {
            begins: self.begins.read_on(stream)?,
            ends: self.ends.read_on(stream)?,
            count: self.len() as u64,
        })
    }

    /// A grid of [`SHORT_THREADS`]-wide blocks, and the segments that a warp takes at a time: one
    /// for each lane, unless that would leave part of the GPU idle.
    pub(super) fn warp_distribution(&self, stream: &Stream) -> (Blocks, u32) {
        let wave = stream.device().info().target.wave as usize;
        let warps_per_block = SHORT_THREADS as usize / wave;
        let per_warp = self
            .len()
            .div_ceil(launch::blocks(stream, usize::MAX, 16) * warps_per_block)
            .clamp(1, wave);
        let grid = launch::blocks(stream, self.len().div_ceil(per_warp * warps_per_block), 128);
        (Blocks::new(grid, SHORT_THREADS), per_warp as u32)
    }
}
