//! The calls that every sort has.

use bytemuck::Pod;

use super::request::{BufferId, ClaimedBuffers, SortRequest};
use super::{Buffers, InvalidSort, Segments};
use crate::Result;
use crate::device::Stream;

pub trait Algorithm<K> {
    fn segments_to_sort(&self) -> Option<&Segments> {
        None
    }

    /// Refuses invalid settings, even where there is nothing to sort.
    fn check(&self, stream: &Stream) -> Result<()>;

    /// Queues a sort of at least one item. All that can fail for want of memory or of a kernel comes
    /// before the first write to the caller's buffers.
    fn run(&self, request: &mut SortRequest) -> Result<()>;
}

/// Runs a [`RadixSort`](super::RadixSort), a [`MergeSort`](super::MergeSort) or a
/// [`TileSort`](super::TileSort). Each call queues its work on the stream and does not wait for it.
///
/// `keys` and `values` are `&mut buffer`, `(&input, &mut output)` or `&mut double_buffer`: see
/// [`Buffers`].
pub trait Sort<K: Pod>: Algorithm<K> {
    /// Sorts keys alone.
    fn sort_keys<'a>(&self, stream: &Stream, keys: impl Into<Buffers<'a, K>>) -> Result<()> {
        run::<K, ()>(self, stream, keys.into(), None, |values| values)
    }

    /// Sorts keys, and moves each one's value with it.
    ///
    /// Values of 4 or 8 bytes travel with their keys. Others are gathered afterwards.
    fn sort_pairs<'a, 'b, V: Pod>(
        &self,
        stream: &Stream,
        keys: impl Into<Buffers<'a, K>>,
        values: impl Into<Buffers<'b, V>>,
    ) -> Result<()> {
        run(self, stream, keys.into(), Some(values.into()), |values| {
            values
        })
    }

    /// Sorts keys, and writes to `indices` the place that each came from. What `indices` held is
    /// not read.
    fn sort_with_indices<'a, 'b>(
        &self,
        stream: &Stream,
        keys: impl Into<Buffers<'a, K>>,
        indices: impl Into<Buffers<'b, u32>>,
    ) -> Result<()> {
        run(
            self,
            stream,
            keys.into(),
            Some(indices.into()),
            ClaimedBuffers::of_indices,
        )
    }
}

fn run<K: Pod, V: Pod>(
    algorithm: &(impl Algorithm<K> + ?Sized),
    stream: &Stream,
    mut keys: Buffers<K>,
    mut values: Option<Buffers<V>>,
    adapt_values: fn(ClaimedBuffers) -> ClaimedBuffers,
) -> Result<()> {
    algorithm.check(stream)?;
    let (claimed_keys, len) = ClaimedBuffers::claim(stream, &mut keys)?;
    let (claimed_values, value_len) = match &mut values {
        Some(values) => ClaimedBuffers::claim(stream, values)?,
        None => (ClaimedBuffers::default(), len),
    };
    InvalidSort::check_lengths(len, value_len)?;
    let mut request = SortRequest {
        stream,
        len: InvalidSort::check_count(len)?,
        keys: claimed_keys,
        values: adapt_values(claimed_values),
        segments: algorithm.segments_to_sort(),
        output: BufferId::Home,
    };
    if let Some(segments) = request.segments {
        segments.check_fit(stream, len)?;
    }
    if request.longest() > 0 {
        algorithm.run(&mut request)?;
    }
    if request.output == BufferId::Spare {
        if let Buffers::Double(pair) = keys {
            pair.switch();
        }
        if let Some(Buffers::Double(pair)) = values {
            pair.switch();
        }
    }
    Ok(())
}
