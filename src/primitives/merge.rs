//! The merge sort. `kernels/device/merge_sort.h` describes the method.

use bytemuck::{Pod, Zeroable};

use super::comparator::KeyOrder;
use super::request::{ClaimedBuffers, SortBuffers, SortRequest};
use super::segments::{SHORT_THREADS, SegmentsArgument};
use super::sort::Algorithm;
use super::tuning::{DECLARED_SHARED_BYTES, check_shared_memory};
use super::{Comparator, Direction, Segments, Shape, Sort, Tuning, launch, permutation};
use crate::Result;
use crate::device::{Blocks, DevicePtr, Program, Stream, Target, kernel_struct, kernels};

/// The longest segment that a warp sorts. A longer network would inline the comparator too often.
const MAX_SHORT_SEGMENT: u32 = 128;
/// Wider keys stay where they are while their indices are sorted.
const MAX_MOVED_KEY_BYTES: usize = 16;

/// Up to this many tiles for each multiprocessor, a merging block searches for its own splits, which saves a launch.
const OWN_SEARCH_TILES: u32 = 32;

/// A stable merge sort by a [`Comparator`], which [`Sort`] runs.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::{Comparator, Direction, MergeSort, Sort};
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// let mut keys = stream.upload(&[1i64, 3, 1])?;
/// let mut indices = stream.zeroed(3)?;
/// MergeSort::by(&Comparator::natural())
///     .direction(Direction::Descending)
///     .sort_with_indices(&stream, &mut keys, &mut indices)?;
/// assert_eq!(stream.download(&indices)?, [1, 0, 2]);
/// # Ok::<(), datafusion_gpu_sort::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct MergeSort<'a, K> {
    comparator: &'a Comparator<K>,
    direction: Direction,
    segments: Option<&'a Segments>,
    tuning: Option<Tuning>,
}

kernel_struct! {
    struct MergeParams as "merge_sort::MergeParams" {
        buffers: SortBuffers,
        unmoved_keys: DevicePtr<u8>,
        splits: DevicePtr<u32>,
    }
}

kernel_struct! {
    struct Tile as "merge_sort::Tile" {
        segment_begin: u32,
        segment_count: u32,
        index: u32,
    }
}

kernel_struct! {
    /// With no `tiles`, the list is the tiles of the first `count` items.
    struct TileList as "merge_sort::TileList" {
        length: DevicePtr<u32>,
        tiles: DevicePtr<Tile>,
        count: u64,
    }
}

kernels! {
    struct MergeKernels in "merge_sort" {
        fn merge_start_segments(
            params: MergeParams,
            segments: SegmentsArgument,
            per_warp: u32,
            single: TileList,
            several: TileList,
            order: KeyOrder<'_>,
        );
        fn merge_sort_tiles(params: MergeParams, list: TileList, order: KeyOrder<'_>);
        fn merge_find_splits(params: MergeParams, list: TileList, pass: u32, order: KeyOrder<'_>);
        fn merge_runs(params: MergeParams, list: TileList, pass: u32, order: KeyOrder<'_>);
    }
}

impl<'a, K: Pod> MergeSort<'a, K> {
    const SORTS_INDICES: bool = size_of::<K>() > MAX_MOVED_KEY_BYTES;

    /// An ascending sort of a whole buffer.
    pub fn by(comparator: &'a Comparator<K>) -> Self {
        Self {
            comparator,
            direction: Direction::Ascending,
            segments: None,
            tuning: None,
        }
    }

    /// Sets the direction.
    pub fn direction(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    /// Sorts each segment by itself, and leaves the rest of the output untouched.
    pub fn segments(self, segments: &'a Segments) -> Self {
        Self {
            segments: Some(segments),
            ..self
        }
    }

    /// Uses this kernel shape, and not the built-in table's.
    pub fn tuning(self, tuning: Tuning) -> Self {
        Self {
            tuning: Some(tuning),
            ..self
        }
    }

    /// The checked program that moves keys and values of these sizes, and its shape.
    pub(crate) fn program(
        &self,
        target: &Target,
        key_bytes: usize,
        value_bytes: usize,
    ) -> (Program, Shape) {
        let shape = self
            .tuning
            .unwrap_or_else(|| Tuning::built_in(target, key_bytes, value_bytes))
            .merge;
        let needs_stability = value_bytes > 0 || !self.comparator.ties_are_identical();
        let program = self
            .comparator
            .program("device/merge_sort.h", self.direction, value_bytes)
            .define("SORTS_INDICES", u8::from(Self::SORTS_INDICES))
            .define(
                "TILE_ALGORITHM",
                if needs_stability {
                    "STABLE_MERGE"
                } else {
                    "MERGE"
                },
            )
            .define("SHORT_THREADS", SHORT_THREADS)
            .define("MAX_SHORT_SEGMENT", MAX_SHORT_SEGMENT);
        (MergeKernels::checked(shape.define("MERGE", program)), shape)
    }

    fn queue(&self, request: &mut SortRequest, unmoved_keys: DevicePtr<u8>) -> Result<()> {
        let stream = request.stream;
        let (program, shape) = self.program(
            request.target(),
            request.keys.item_bytes,
            request.values.item_bytes,
        );
        check_shared_memory(shared_bytes(shape, request), DECLARED_SHARED_BYTES)?;
        let kernels = MergeKernels::load(stream.device(), program)?;
        let passes = request
            .longest()
            .div_ceil(shape.tile())
            .next_power_of_two()
            .ilog2();
        if passes > 0 {
            request.ensure_spares()?;
        }
        let (len, tile) = (request.len as usize, shape.tile() as usize);
        // A segment of several tiles has at most one partial tile, so at most half are partial.
        let max_tiles = if request.segments.is_some() {
            2 * (len / tile)
        } else {
            len.div_ceil(tile)
        };
        let is_long = max_tiles > launch::blocks(stream, usize::MAX, OWN_SEARCH_TILES);
        let mut splits = is_long.then(|| stream.uninit(max_tiles)).transpose()?;
        let claimed = splits.as_mut().map(|splits| splits.write_on(stream));
        let params = MergeParams {
            buffers: request.buffers_argument(),
            unmoved_keys,
            splits: claimed.transpose()?.unwrap_or_default(),
        };
        let sort_listed = |list, max_tiles, passes| {
            self.sort_listed(stream, &kernels, shape, params, (list, max_tiles), passes)
        };
        let Some(segments) = request.segments else {
            return sort_listed(
                TileList {
                    count: len as u64,
                    ..Zeroable::zeroed()
                },
                max_tiles,
                passes,
            );
        };

        let max_single = segments.len().min(len / MAX_SHORT_SEGMENT as usize);
        let mut lengths = stream.zeroed(2)?;
        let mut lists = stream.uninit(max_single + max_tiles)?;
        let (length, tiles) = (lengths.write_on(stream)?, lists.write_on(stream)?);
        let single = TileList {
            length,
            tiles,
            count: 0,
        };
        let several = TileList {
            length: length.offset(1),
            tiles: tiles.offset(max_single),
            count: 0,
        };
        let (blocks, per_warp) = segments.warp_distribution(stream);
        let (segments, order) = (segments.argument(stream)?, self.comparator.arguments());
        // SAFETY: the segments fit the buffers, and the lists have room for their tiles.
        unsafe {
            kernels.merge_start_segments(
                stream, blocks, params, segments, per_warp, single, several, order,
            )?;
        }
        sort_listed(single, max_single, 0)?;
        sort_listed(several, max_tiles, passes)
    }

    fn sort_listed(
        &self,
        stream: &Stream,
        kernels: &MergeKernels,
        shape: Shape,
        params: MergeParams,
        (list, max_tiles): (TileList, usize),
        passes: u32,
    ) -> Result<()> {
        let order = self.comparator.arguments();
        let tile_grid = launch::blocks(stream, max_tiles, 16 * shape.blocks);
        let split_grid = if params.splits.address() == 0 {
            0
        } else {
            max_tiles.div_ceil(SHORT_THREADS as usize)
        };
        let for_tiles = Blocks::new(tile_grid, shape.threads);
        let for_splits = Blocks::new(split_grid, SHORT_THREADS);
        // SAFETY: the tiles lie inside the buffers and each has a split. `Comparator::from_source`
        // covers `less`.
        unsafe {
            kernels.merge_sort_tiles(stream, for_tiles, params, list, order)?;
            for pass in 0..passes {
                kernels.merge_find_splits(stream, for_splits, params, list, pass, order)?;
                kernels.merge_runs(stream, for_tiles, params, list, pass, order)?;
            }
        }
        Ok(())
    }
}

/// The most shared memory that a tile kernel declares.
fn shared_bytes(shape: Shape, request: &SortRequest) -> usize {
    let (key_bytes, tile) = (request.keys.item_bytes, shape.tile() as usize);
    // A merge keeps a `u16` beside each key, and two splits, with room for padding.
    let merging = shape.block_sort_bytes(key_bytes, 0) + 2 * tile + 32;
    merging.max(shape.block_sort_bytes(key_bytes, request.values.item_bytes))
}

impl<K: Pod> Sort<K> for MergeSort<'_, K> {}

impl<K: Pod> Algorithm<K> for MergeSort<'_, K> {
    fn segments_to_sort(&self) -> Option<&Segments> {
        self.segments
    }

    fn check(&self, stream: &Stream) -> Result<()> {
        self.tuning.map_or(Ok(()), |tuning| tuning.check(stream))
    }

    fn run(&self, request: &mut SortRequest) -> Result<()> {
        if !Self::SORTS_INDICES {
            return permutation::with_any_values(request, |request| {
                self.queue(request, DevicePtr::NULL)
            });
        }
        permutation::with_unmoved_keys(request, |request, indices| {
            self.queue(
                &mut request.with_buffers(indices, ClaimedBuffers::default()),
                request.keys.addresses.input,
            )
        })
    }
}

#[cfg(test)]
pub(super) fn variants(target: &Target) -> Vec<Program> {
    fn of_array<const N: usize>(target: &Target, key_bytes: usize, value_bytes: usize) -> Program {
        let source = format!(
            "struct Key {{ u64 words[{N}]; }}; using Arguments = u64;
             DEVICE bool less(const Key& a, const Key& b, const Arguments& mask) {{
                 return (a.words[0] & mask) < (b.words[0] & mask);
             }}"
        );
        // SAFETY: it is never run.
        let comparator = unsafe { Comparator::<[u64; N]>::from_source(&source, &0u64) };
        MergeSort::by(&comparator)
            .program(target, key_bytes, value_bytes)
            .0
    }
    vec![
        MergeSort::by(&Comparator::<f32>::natural())
            .program(target, 4, 0)
            .0,
        MergeSort::by(&Comparator::<u64>::natural())
            .program(target, 8, 4)
            .0,
        of_array::<2>(target, 16, 8),
        of_array::<5>(target, 4, 0),
    ]
}
