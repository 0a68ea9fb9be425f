//! The merge sort. `kernels/device/merge_sort.h` describes the method.

use bytemuck::{Pod, Zeroable};

use super::comparator::KeyOrder;
use super::job::{Column, ColumnsArgument, Job};
use super::segments::{SHORT_THREADS, SegmentsArgument};
use super::sort::Algorithm;
use super::tuning::{DECLARED_SHARED_BYTES, check_shared_memory};
use super::{Comparator, Direction, Segments, Shape, Sort, Tuning, launch, permutation};
use crate::Result;
use crate::device::{Blocks, DevicePtr, Program, Stream, Target, kernel_struct, kernels};

/// The longest segment that a warp sorts. A longer network would inline the comparator too often.
const LONGEST_SHORT: u32 = 128;
/// Wider keys stay where they are while their places are sorted.
const WIDEST_MOVED_KEY: usize = 16;

/// Up to this many tiles for each multiprocessor, a merging block finds its own inputs.
const OWN_SEARCH_TILES: u32 = 32;

/// A stable merge sort by a [`Comparator`], which [`Sort`] runs.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::{Comparator, Direction, MergeSort, Sort};
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// let mut keys = stream.upload(&[1i64, 3, 1])?;
/// let mut places = stream.zeroed(3)?;
/// MergeSort::by(&Comparator::natural())
///     .direction(Direction::Descending)
///     .sort_with_indices(&stream, &mut keys, &mut places)?;
/// assert_eq!(stream.download(&places)?, [1, 0, 2]);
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
    struct MergeJob as "merge_sort::Job" {
        columns: ColumnsArgument,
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
            work: MergeJob,
            segments: SegmentsArgument,
            per_warp: u32,
            single: TileList,
            several: TileList,
            order: KeyOrder<'_>,
        );
        fn merge_sort_tiles(work: MergeJob, list: TileList, order: KeyOrder<'_>);
        fn merge_find_splits(work: MergeJob, list: TileList, pass: u32, order: KeyOrder<'_>);
        fn merge_runs(work: MergeJob, list: TileList, pass: u32, order: KeyOrder<'_>);
    }
}

impl<'a, K: Pod> MergeSort<'a, K> {
    const SORTS_PLACES: bool = size_of::<K>() > WIDEST_MOVED_KEY;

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
        let order_of_ties_shows = value_bytes > 0 || !self.comparator.ties_are_identical();
        let program = self
            .comparator
            .program("device/merge_sort.h", self.direction, value_bytes)
            .define("SORTS_PLACES", u8::from(Self::SORTS_PLACES))
            .define(
                "TILE_ALGORITHM",
                if order_of_ties_shows {
                    "STABLE_MERGE"
                } else {
                    "MERGE"
                },
            )
            .define("SHORT_THREADS", SHORT_THREADS)
            .define("LONGEST_SHORT", LONGEST_SHORT);
        (MergeKernels::checked(shape.define("MERGE", program)), shape)
    }

    fn queue(&self, job: &mut Job, unmoved_keys: DevicePtr<u8>) -> Result<()> {
        let stream = job.stream;
        let (program, shape) =
            self.program(job.target(), job.keys.item_bytes, job.values.item_bytes);
        check_shared_memory(shared_bytes(shape, job), DECLARED_SHARED_BYTES)?;
        let kernels = MergeKernels::load(stream.device(), program)?;
        let passes = job
            .longest()
            .div_ceil(shape.tile())
            .next_power_of_two()
            .ilog2();
        if passes > 0 {
            job.ensure_spares()?;
        }
        let (len, tile) = (job.len as usize, shape.tile() as usize);
        // A segment of several tiles has more full tiles than partial ones.
        let most_tiles = if job.segments.is_some() {
            2 * (len / tile)
        } else {
            len.div_ceil(tile)
        };
        let is_long = most_tiles > launch::blocks(stream, usize::MAX, OWN_SEARCH_TILES);
        let mut splits = is_long.then(|| stream.uninit(most_tiles)).transpose()?;
        let claimed = splits.as_mut().map(|splits| splits.write_on(stream));
        let work = MergeJob {
            columns: job.columns_argument(),
            unmoved_keys,
            splits: claimed.transpose()?.unwrap_or_default(),
        };
        let sort_listed = |list, most, passes| {
            self.sort_listed(stream, &kernels, shape, work, (list, most), passes)
        };
        let Some(segments) = job.segments else {
            return sort_listed(
                TileList {
                    count: len as u64,
                    ..Zeroable::zeroed()
                },
                most_tiles,
                passes,
            );
        };

        let most_single = segments.len().min(len / LONGEST_SHORT as usize);
        let mut lengths = stream.zeroed(2)?;
        let mut lists = stream.uninit(most_single + most_tiles)?;
        let (length, tiles) = (lengths.write_on(stream)?, lists.write_on(stream)?);
        let single = TileList {
            length,
            tiles,
            count: 0,
        };
        let several = TileList {
            length: length.offset(1),
            tiles: tiles.offset(most_single),
            count: 0,
        };
        let (blocks, per_warp) = segments.deal(stream);
        let (segments, order) = (segments.argument(stream)?, self.comparator.arguments());
        // SAFETY: the segments fit the columns, and the lists have room for their tiles.
        unsafe {
            kernels.merge_start_segments(
                stream, blocks, work, segments, per_warp, single, several, order,
            )?;
        }
        sort_listed(single, most_single, 0)?;
        sort_listed(several, most_tiles, passes)
    }

    fn sort_listed(
        &self,
        stream: &Stream,
        kernels: &MergeKernels,
        shape: Shape,
        work: MergeJob,
        (list, most_tiles): (TileList, usize),
        passes: u32,
    ) -> Result<()> {
        let order = self.comparator.arguments();
        let tile_grid = launch::blocks(stream, most_tiles, 16 * shape.blocks);
        let split_grid = if work.splits.address() == 0 {
            0
        } else {
            most_tiles.div_ceil(SHORT_THREADS as usize)
        };
        let for_tiles = Blocks::new(tile_grid, shape.threads);
        let for_splits = Blocks::new(split_grid, SHORT_THREADS);
        // SAFETY: the tiles lie inside the columns and each has a split. The comparator's maker
        // vouches for it.
        unsafe {
            kernels.merge_sort_tiles(stream, for_tiles, work, list, order)?;
            for pass in 0..passes {
                kernels.merge_find_splits(stream, for_splits, work, list, pass, order)?;
                kernels.merge_runs(stream, for_tiles, work, list, pass, order)?;
            }
        }
        Ok(())
    }
}

/// The most shared memory that a tile kernel declares.
fn shared_bytes(shape: Shape, job: &Job) -> usize {
    let (key_bytes, tile) = (job.keys.item_bytes, shape.tile() as usize);
    // A merge keeps a `u16` beside each key, and two splits, with room for padding.
    let merging = shape.block_sort_bytes(key_bytes, 0) + 2 * tile + 32;
    merging.max(shape.block_sort_bytes(key_bytes, job.values.item_bytes))
}

impl<K: Pod> Sort<K> for MergeSort<'_, K> {}

impl<K: Pod> Algorithm<K> for MergeSort<'_, K> {
    fn scope(&self) -> Option<&Segments> {
        self.segments
    }

    fn check(&self, stream: &Stream) -> Result<()> {
        self.tuning.map_or(Ok(()), |tuning| tuning.check(stream))
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        if !Self::SORTS_PLACES {
            return permutation::with_any_values(job, |job| self.queue(job, DevicePtr::NULL));
        }
        permutation::with_unmoved_keys(job, |job, places| {
            self.queue(
                &mut job.with_columns(places, Column::default()),
                job.keys.addresses.input,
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
