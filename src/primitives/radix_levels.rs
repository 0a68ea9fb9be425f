//! Queues the radix sort's kernels. `kernels/device/radix_work.h` describes the method.
//!
//! The work lists live on the device, so the host never waits. It sizes them for the worst input,
//! and queues every level that the bit range could need. A level with no work returns at once.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use parking_lot::RwLock;

use super::job::{Job, Side, value_type};
use super::number::{Encoding, low_bits};
use super::radix_kernels::{LevelSize, RadixJob, RadixKernels};
use super::segments::SHORT_THREADS;
use super::tuning::check_shared_memory;
use super::{Shape, Tuning, launch};
use crate::Result;
use crate::device::{Blocks, DeviceBuffer, DeviceId, DevicePtr, Program, Stream, Target};

const RADIX_BITS: u32 = 8;
const RADIX: u32 = 1 << RADIX_BITS;
/// The longest segment that a warp sorts.
const LONGEST_SHORT: u32 = 256;
/// A first digit whose bits hardly vary wastes a level. From this length on, a spare level lets the
/// sort count again. A shorter buffer is in the cache, so it is surveyed first, by this many blocks.
const SPARE_LEVEL_FROM: u32 = 1 << 22;
const SURVEY_BLOCKS: usize = 128;
/// Up to this length a whole buffer is sorted as leaves, which are then merged.
const LONGEST_MERGED: u32 = 1 << 17;
/// The runs that one launch merges into one.
const MERGED_RUNS: u32 = 8;
/// The count kernel's threads, and the blocks of it that a multiprocessor runs at once.
const COUNT_THREADS: u32 = 512;
const COUNT_BLOCKS: u32 = 3;
/// The same number of blocks for the scan kernel.
const SCAN_BLOCKS: u32 = 4;
/// The grid of the last kernel is this many times what the card runs at once, so that it can even out the load.
const OVERSUBSCRIPTION: u32 = 8;

/// The kernels for one size of key and of value.
#[derive(Clone, Copy, PartialEq)]
struct Variant {
    key_bytes: usize,
    value_bytes: usize,
    scatter: Shape,
    leaf: Shape,
    wave: u32,
}

impl Variant {
    fn new(target: &Target, key_bytes: usize, value_bytes: usize, tuning: Option<Tuning>) -> Self {
        let Tuning { scatter, leaf, .. } =
            tuning.unwrap_or_else(|| Tuning::built_in(target, key_bytes, value_bytes));
        Self {
            key_bytes,
            value_bytes,
            scatter,
            leaf,
            wave: target.wave,
        }
    }

    fn program(&self) -> Program {
        let program = Program::file("device/radix_sort.h")
            .define("STORED_KEY", format_args!("u{}", 8 * self.key_bytes))
            .define("KEY", format_args!("u{}", 8 * self.word_bytes()))
            .define("VALUE", value_type(self.value_bytes).unwrap_or_default())
            .define("COUNT_THREADS", COUNT_THREADS)
            .define("COUNT_BLOCKS", COUNT_BLOCKS)
            .define("SURVEY_BLOCKS", SURVEY_BLOCKS)
            .define("SCAN_BLOCKS", SCAN_BLOCKS)
            .define("MERGED_RUNS", MERGED_RUNS)
            .define("SHORT_THREADS", SHORT_THREADS)
            .define("LONGEST_SHORT", LONGEST_SHORT)
            .define("SCATTER_SHARED_BYTES", self.scatter_shared_bytes())
            .define("LEAF_SHARED_BYTES", self.leaf_shared_bytes());
        self.leaf
            .define("LEAF", self.scatter.define("SCATTER", program))
    }

    fn word_bytes(&self) -> u32 {
        self.key_bytes.max(4) as u32
    }

    /// The size of `BlockRadixRank`, with room for padding.
    fn ranker_bytes(&self, shape: Shape) -> u32 {
        shape.threads / self.wave * (2 * RADIX + 4) + 16
    }

    fn scatter_shared_bytes(&self) -> u32 {
        let item_bytes = self.word_bytes().max(self.value_bytes as u32);
        self.scatter.tile() * item_bytes + self.ranker_bytes(self.scatter) + 4 * (RADIX + 2)
    }

    fn leaf_shared_bytes(&self) -> u32 {
        let tile = self.leaf.tile();
        let scans = self.leaf.threads / self.wave * 12 + 48;
        tile * (self.word_bytes() + 2) + (4 * tile).max(self.ranker_bytes(self.leaf)) + scans
    }

    fn load(&self, stream: &Stream) -> Result<Arc<RadixKernels>> {
        // The device caches by program, but spelling one out takes as long as a launch.
        type Entry = ((DeviceId, Variant), Arc<RadixKernels>);
        static LOADED: RwLock<Vec<Entry>> = RwLock::new(Vec::new());
        let wanted = (stream.device().info().id, *self);
        if let Some((_, kernels)) = LOADED.read().iter().find(|(key, _)| *key == wanted) {
            return Ok(Arc::clone(kernels));
        }
        let needed = self.scatter_shared_bytes().max(self.leaf_shared_bytes());
        check_shared_memory(needed as usize, stream.device().info().target.shared_memory)?;
        let kernels = Arc::new(RadixKernels::load(stream.device(), self.program())?);
        LOADED.write().push((wanted, Arc::clone(&kernels)));
        Ok(kernels)
    }
}

#[cfg(test)]
pub(super) fn variants(target: &Target) -> impl Iterator<Item = Program> {
    let sizes = [1, 2, 4, 8]
        .into_iter()
        .flat_map(|key| [0, 4, 8].map(|value| (key, value)));
    sizes
        .map(|(key, value)| RadixKernels::checked(Variant::new(target, key, value, None).program()))
}

/// The most work that any input can make.
struct Bounds {
    levels: u32,
    /// In one level, as are the next two.
    buckets: usize,
    tiles: usize,
    chunks: usize,
    tile_items: u32,
    tiles_per_chunk: usize,
    leaves: usize,
    /// No bound, but what most inputs stay under.
    usual_leaves: usize,
}

impl Bounds {
    fn new(job: &Job, variant: &Variant, bits: usize) -> Self {
        let (len, capacity) = (job.len as usize, variant.leaf.tile() as usize);
        let levels = match job.longest() {
            longest if longest as usize <= capacity => 0,
            longest => {
                (bits as u32).div_ceil(RADIX_BITS).max(1) + u32::from(longest >= SPARE_LEVEL_FROM)
            }
        };
        let share = job.len.div_ceil(job.stream.device().info().multiprocessors);
        let tile_items = share
            .max(variant.leaf.tile())
            .next_multiple_of(RADIX)
            .min(variant.scatter.tile());
        let buckets = if levels > 0 { len / capacity } else { 0 };
        let full_tiles = if levels > 0 {
            len / tile_items as usize
        } else {
            0
        };
        let tiles_per_chunk = full_tiles
            .div_ceil(launch::blocks(job.stream, usize::MAX, COUNT_BLOCKS))
            .max(1);
        // A group of digits is halved only while it overflows a leaf. So each halving, eight to a
        // level, adds at most one part for every leaf's worth of items, and so does copying.
        let from_buckets = (RADIX_BITS as usize + 2) * levels as usize * (buckets + 1);
        let from_segments = job.segments.map_or(0, |segments| {
            segments.len().min(len / LONGEST_SHORT as usize)
        });
        Self {
            levels,
            buckets,
            tiles: full_tiles + buckets,
            chunks: full_tiles / tiles_per_chunk + buckets,
            tile_items,
            tiles_per_chunk,
            leaves: from_buckets + from_segments,
            usual_leaves: 2 * buckets + from_segments,
        }
    }

    /// The leaf count, and the size of each level and of the empty one after the last.
    fn counters(&self) -> usize {
        1 + size_of::<LevelSize>() / size_of::<u32>() * (self.levels as usize + 1)
    }

    /// Points `work` at lists of these sizes, with the first level as the next.
    fn allocate(
        &self,
        stream: &Stream,
        work: &mut RadixJob,
    ) -> Result<(DeviceBuffer<u32>, DeviceBuffer<u8>)> {
        let mut counters = stream.uninit(self.counters())?;
        work.leaf_count = counters.write_on(stream)?;
        work.next_level.size = work.leaf_count.offset(1).cast();
        work.tile_items = self.tile_items;
        work.tiles_per_chunk = self.tiles_per_chunk as u32;
        // Lists whose items need an alignment of 8 come first.
        let lists = [
            list(&mut work.survey, SURVEY_BLOCKS),
            list(&mut work.offsets, self.tiles * RADIX as usize),
            list(&mut work.leaves, self.leaves),
            list(&mut work.level.buckets, self.buckets),
            list(&mut work.next_level.buckets, self.buckets),
            list(&mut work.level.bucket_of_chunk, self.chunks),
            list(&mut work.next_level.bucket_of_chunk, self.chunks),
            list(&mut work.bucket_of_tile, self.tiles),
        ];
        let mut memory = stream.uninit(lists.iter().map(|(_, bytes)| bytes).sum())?;
        let mut next = memory.write_on(stream)?;
        for (list, bytes) in lists {
            *list = next;
            next = next.offset(bytes);
        }
        Ok((counters, memory))
    }
}

/// The pointer to a list of `len` items with its type erased, and the list's size in bytes.
fn list<T: 'static>(pointer: &mut DevicePtr<T>, len: usize) -> (&mut DevicePtr<u8>, usize) {
    (bytemuck::cast_mut(pointer), len * size_of::<T>())
}

/// Sorts a job whose keys are numbers, and whose values the kernels can move.
pub(super) fn sort(
    job: &mut Job,
    encoding: Encoding,
    bits: Range<u32>,
    tuning: Option<Tuning>,
) -> Result<()> {
    let variant = Variant::new(
        job.target(),
        job.keys.item_bytes,
        job.values.item_bytes,
        tuning,
    );
    let launcher = Launcher {
        stream: job.stream,
        kernels: variant.load(job.stream)?,
        variant,
    };
    let is_short = job.segments.is_none() && job.len <= LONGEST_MERGED;
    if job.longest() > variant.leaf.tile() {
        if !is_short && bits.len() <= RADIX_BITS as usize {
            job.prefer_one_move();
        }
        job.ensure_spares()?;
    }
    let key_bits = low_bits(bits.end) & !low_bits(bits.start);
    let mut work = RadixJob {
        columns: job.columns_argument(),
        encoding,
        key_bits,
        ..Zeroable::zeroed()
    };
    if is_short {
        return launcher.sort_short(work, job.len);
    }

    let bounds = Bounds::new(job, &variant, bits.len());
    let (mut counters, _lists) = bounds.allocate(job.stream, &mut work)?;
    if job.segments.is_some() || job.len >= SPARE_LEVEL_FROM {
        work.survey = DevicePtr::NULL;
    }
    launcher.start(job, work, &mut counters)?;
    launcher.split(work, &bounds)?;
    if job.longest() > LONGEST_SHORT {
        launcher.finish(work, bounds.usual_leaves, job.len)?;
    }
    Ok(())
}

/// Launches the kernels of one variant on one stream.
struct Launcher<'a> {
    stream: &'a Stream,
    kernels: Arc<RadixKernels>,
    variant: Variant,
}

impl Launcher<'_> {
    fn sort_short(&self, mut work: RadixJob, len: u32) -> Result<()> {
        let Self {
            stream,
            kernels,
            variant,
        } = self;
        let leaves = len.div_ceil(variant.leaf.tile()) as usize;
        let runs = std::iter::successors(Some(variant.leaf.tile()), |run| Some(run * MERGED_RUNS));
        let runs: Vec<_> = runs.take_while(|run| *run < len).collect();
        let side_with = |merges_left: usize| [Side::Home, Side::Spare][merges_left % 2].into();
        work.columns.output = side_with(runs.len());
        self.finish(work, leaves, len)?;
        let blocks = Blocks::new((len * MERGED_RUNS).div_ceil(RADIX) as usize, RADIX);
        for (run, merges_left) in runs.iter().zip((0..runs.len()).rev()) {
            work.columns.start = work.columns.output;
            work.columns.output = side_with(merges_left);
            // SAFETY: the start side holds `len` items in sorted runs, so their ranks are a permutation.
            unsafe { kernels.radix_merge_runs(stream, blocks, work, len, *run) }?;
        }
        Ok(())
    }

    /// Clears the counters, and lists the buffer or its segments.
    fn start(&self, job: &Job, work: RadixJob, counters: &mut DeviceBuffer<u32>) -> Result<()> {
        let (stream, kernels) = (self.stream, &self.kernels);
        let Some(segments) = job.segments else {
            let has_survey = work.survey.address() != 0;
            let blocks = Blocks::new(if has_survey { SURVEY_BLOCKS } else { 1 }, COUNT_THREADS);
            let counters = counters.len() as u32;
            // SAFETY: there are this many counters, and the lists have room for one bucket and the survey.
            return unsafe { kernels.radix_start(stream, blocks, work, counters, job.len) };
        };
        stream.fill_bytes(counters, 0)?;
        let (blocks, per_warp) = segments.deal(stream);
        let segments = segments.argument(stream)?;
        // SAFETY: the segments fit the columns, and the lists have room for them.
        unsafe { kernels.radix_start_segments(stream, blocks, work, segments, per_warp) }
    }

    fn split(&self, mut work: RadixJob, bounds: &Bounds) -> Result<()> {
        let Self {
            stream,
            kernels,
            variant,
        } = self;
        let grid = |work, per_multiprocessor| launch::blocks(stream, work, per_multiprocessor);
        let for_count = Blocks::new(grid(bounds.chunks, 4 * COUNT_BLOCKS), COUNT_THREADS);
        let for_scan = Blocks::new(grid(bounds.buckets, SCAN_BLOCKS), RADIX);
        let scatter = variant.scatter;
        let for_scatter = Blocks::new(grid(bounds.tiles, scatter.blocks), scatter.threads)
            .with_shared_bytes(variant.scatter_shared_bytes());
        for levels_left in (0..bounds.levels).rev() {
            (work.level, work.next_level) = (work.next_level, work.level);
            work.next_level.size = work.level.size.offset(1);
            work.levels_left = levels_left.into();
            // SAFETY: the buckets lie inside the columns, and the lists have room for the worst input.
            unsafe {
                kernels.radix_count(stream, for_count, work)?;
                kernels.radix_scan(stream, for_scan, work)?;
                kernels.radix_scatter(stream, for_scatter, work)?;
            }
            work.survey = DevicePtr::NULL;
        }
        Ok(())
    }

    fn finish(&self, work: RadixJob, leaves: usize, len: u32) -> Result<()> {
        let Self {
            stream,
            kernels,
            variant,
        } = self;
        let grid = launch::blocks(stream, leaves, variant.leaf.blocks * OVERSUBSCRIPTION);
        let blocks =
            Blocks::new(grid, variant.leaf.threads).with_shared_bytes(variant.leaf_shared_bytes());
        // SAFETY: the listed leaves lie inside the columns, which hold `len` items.
        unsafe { kernels.radix_finish(stream, blocks, work, len) }
    }
}
