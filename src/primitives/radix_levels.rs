//! Queues the radix sort's kernels. `kernels/device/radix_work.h` describes the method.
//!
//! The work lists live on the device, so the host never waits. It sizes them for the worst input,
//! and queues every level that the bit range could need. A level with no work returns at once.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use parking_lot::RwLock;

use super::number::{Encoding, low_bits};
use super::radix_kernels::{LevelSize, RadixKernels, RadixParams};
use super::request::{BufferId, SortRequest, value_type};
use super::segments::SHORT_THREADS;
use super::tuning::check_shared_memory;
use super::{Shape, Tuning, launch};
use crate::Result;
use crate::device::{Blocks, DeviceBuffer, DeviceId, DevicePtr, Program, Stream, Target};

const RADIX_BITS: u32 = 8;
const RADIX: u32 = 1 << RADIX_BITS;
/// The longest segment that a warp sorts.
const MAX_SHORT_SEGMENT: u32 = 256;
/// A first digit whose bits hardly vary wastes a level. From this length on, one more level is queued,
/// so that the sort can count again on a lower digit.
const SPARE_LEVEL_FROM: u32 = 1 << 22;
/// A shorter buffer fits the cache, so this many blocks first survey which of its bits vary.
const SURVEY_BLOCKS: usize = 128;
/// Up to this length a whole buffer is sorted as leaves, which are then merged.
const MAX_MERGED_LEN: u32 = 1 << 17;
/// The runs that one launch merges into one.
const MERGED_RUNS: u32 = 8;
/// The count kernel's threads, and the blocks of it that a multiprocessor runs at once.
const COUNT_THREADS: u32 = 512;
const COUNT_BLOCKS: u32 = 3;
/// The blocks of the scan kernel that a multiprocessor runs at once.
const SCAN_BLOCKS: u32 = 4;
/// The grid of the last kernel is this many times what the GPU runs at once, so that it can even out the load.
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
            .define("MAX_SHORT_SEGMENT", MAX_SHORT_SEGMENT)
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
        // The device caches by program, but building a `Program` takes as long as a launch.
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

/// The bytes of a key and of a value.
#[cfg(test)]
fn item_sizes() -> impl Iterator<Item = (usize, usize)> {
    [1, 2, 4, 8]
        .into_iter()
        .flat_map(|key| [0, 4, 8].map(|value| (key, value)))
}

#[cfg(test)]
pub(super) fn variants(target: &Target) -> impl Iterator<Item = Program> {
    item_sizes()
        .map(|(key, value)| RadixKernels::checked(Variant::new(target, key, value, None).program()))
}

/// The sizes of the work lists for the worst input.
struct Bounds {
    levels: u32,
    /// In one level, as are the next two.
    buckets: usize,
    tiles: usize,
    chunks: usize,
    tile_items: u32,
    tiles_per_chunk: usize,
    leaves: usize,
    /// An estimate that most inputs stay under. It sizes the grid, not a list.
    usual_leaves: usize,
}

impl Bounds {
    fn new(request: &SortRequest, variant: &Variant, bits: usize) -> Self {
        let (len, capacity) = (request.len as usize, variant.leaf.tile() as usize);
        let levels = match request.longest() {
            longest if longest as usize <= capacity => 0,
            longest => {
                (bits as u32).div_ceil(RADIX_BITS).max(1) + u32::from(longest >= SPARE_LEVEL_FROM)
            }
        };
        let share = request
            .len
            .div_ceil(request.stream.device().info().multiprocessors);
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
            .div_ceil(launch::blocks(request.stream, usize::MAX, COUNT_BLOCKS))
            .max(1);
        // `add_parts` halves a group of digits only while it overflows a leaf. So each of a level's eight
        // halvings adds at most one leaf for every `capacity` items, and so does `add_sorted`.
        let from_buckets = (RADIX_BITS as usize + 2) * levels as usize * (buckets + 1);
        let from_segments = request.segments.map_or(0, |segments| {
            segments.len().min(len / MAX_SHORT_SEGMENT as usize)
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

    /// Points `params` at lists of these sizes, with the first level as the next.
    fn allocate(
        &self,
        stream: &Stream,
        params: &mut RadixParams,
    ) -> Result<(DeviceBuffer<u32>, DeviceBuffer<u8>)> {
        let mut counters = stream.uninit(self.counters())?;
        params.leaf_count = counters.write_on(stream)?;
        params.next_level.size = params.leaf_count.offset(1).cast();
        params.tile_items = self.tile_items;
        params.tiles_per_chunk = self.tiles_per_chunk as u32;
        // Lists whose items need an alignment of 8 come first.
        let lists = [
            list(&mut params.survey, SURVEY_BLOCKS),
            list(&mut params.offsets, self.tiles * RADIX as usize),
            list(&mut params.leaves, self.leaves),
            list(&mut params.level.buckets, self.buckets),
            list(&mut params.next_level.buckets, self.buckets),
            list(&mut params.level.bucket_of_chunk, self.chunks),
            list(&mut params.next_level.bucket_of_chunk, self.chunks),
            list(&mut params.bucket_of_tile, self.tiles),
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

/// Sorts a request whose keys are numbers, and whose values the kernels can move.
pub(super) fn sort(
    request: &mut SortRequest,
    encoding: Encoding,
    bits: Range<u32>,
    tuning: Option<Tuning>,
) -> Result<()> {
    let variant = Variant::new(
        request.target(),
        request.keys.item_bytes,
        request.values.item_bytes,
        tuning,
    );
    let launcher = Launcher {
        stream: request.stream,
        kernels: variant.load(request.stream)?,
        variant,
    };
    let is_short = request.segments.is_none() && request.len <= MAX_MERGED_LEN;
    if request.longest() > variant.leaf.tile() {
        if !is_short && bits.len() <= RADIX_BITS as usize {
            request.prefer_one_move();
        }
        request.ensure_spares()?;
    }
    let key_bits = low_bits(bits.end) & !low_bits(bits.start);
    let mut params = RadixParams {
        buffers: request.buffers_argument(),
        encoding,
        key_bits,
        ..Zeroable::zeroed()
    };
    if is_short {
        return launcher.sort_short(params, request.len);
    }

    let bounds = Bounds::new(request, &variant, bits.len());
    let (mut counters, _lists) = bounds.allocate(request.stream, &mut params)?;
    if request.segments.is_some() || request.len >= SPARE_LEVEL_FROM {
        params.survey = DevicePtr::NULL;
    }
    launcher.start(request, params, &mut counters)?;
    launcher.split(params, &bounds)?;
    if request.longest() > MAX_SHORT_SEGMENT {
        launcher.finish(params, bounds.usual_leaves, request.len)?;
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
    fn sort_short(&self, mut params: RadixParams, len: u32) -> Result<()> {
        let Self {
            stream,
            kernels,
            variant,
        } = self;
        let leaves = len.div_ceil(variant.leaf.tile()) as usize;
        let runs = std::iter::successors(Some(variant.leaf.tile()), |run| Some(run * MERGED_RUNS));
        let runs: Vec<_> = runs.take_while(|run| *run < len).collect();
        let buffer_with =
            |merges_left: usize| [BufferId::Home, BufferId::Spare][merges_left % 2].into();
        params.buffers.output = buffer_with(runs.len());
        self.finish(params, leaves, len)?;
        let blocks = Blocks::new((len * MERGED_RUNS).div_ceil(RADIX) as usize, RADIX);
        for (run, merges_left) in runs.iter().zip((0..runs.len()).rev()) {
            params.buffers.start = params.buffers.output;
            params.buffers.output = buffer_with(merges_left);
            // SAFETY: the start buffer holds `len` items in sorted runs, so their ranks are a permutation.
            unsafe { kernels.radix_merge_runs(stream, blocks, params, len, *run) }?;
        }
        Ok(())
    }

    /// Clears the counters, and lists the buffer or its segments.
    fn start(
        &self,
        request: &SortRequest,
        params: RadixParams,
        counters: &mut DeviceBuffer<u32>,
    ) -> Result<()> {
        let (stream, kernels) = (self.stream, &self.kernels);
        let Some(segments) = request.segments else {
            let has_survey = params.survey.address() != 0;
            let blocks = Blocks::new(if has_survey { SURVEY_BLOCKS } else { 1 }, COUNT_THREADS);
            let counters = counters.len() as u32;
            // SAFETY: there are this many counters, and the lists have room for one bucket and the survey.
            return unsafe { kernels.radix_start(stream, blocks, params, counters, request.len) };
        };
        stream.fill_bytes(counters, 0)?;
        let (blocks, per_warp) = segments.warp_distribution(stream);
        let segments = segments.argument(stream)?;
        // SAFETY: the segments fit the buffers, and the lists have room for them.
        unsafe { kernels.radix_start_segments(stream, blocks, params, segments, per_warp) }
    }

    fn split(&self, mut params: RadixParams, bounds: &Bounds) -> Result<()> {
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
            (params.level, params.next_level) = (params.next_level, params.level);
            params.next_level.size = params.level.size.offset(1);
            params.levels_left = levels_left.into();
            // SAFETY: the buckets lie inside the buffers, and the lists have room for the worst input.
            unsafe {
                kernels.radix_count(stream, for_count, params)?;
                kernels.radix_scan(stream, for_scan, params)?;
                kernels.radix_scatter(stream, for_scatter, params)?;
            }
            params.survey = DevicePtr::NULL;
        }
        Ok(())
    }

    fn finish(&self, params: RadixParams, leaves: usize, len: u32) -> Result<()> {
        let Self {
            stream,
            kernels,
            variant,
        } = self;
        let grid = launch::blocks(stream, leaves, variant.leaf.blocks * OVERSUBSCRIPTION);
        let blocks =
            Blocks::new(grid, variant.leaf.threads).with_shared_bytes(variant.leaf_shared_bytes());
        // SAFETY: the listed leaves lie inside the buffers, which hold `len` items.
        unsafe { kernels.radix_finish(stream, blocks, params, len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Vendor;

    #[test]
    fn two_blocks_fit_a_compute_unit_of_gfx90a_and_gfx942() {
        for arch in ["gfx90a", "gfx942"] {
            let target = Target {
                vendor: Vendor::Hip,
                arch: arch.into(),
                wave: 64,
                shared_memory: 64 << 10,
            };
            for (key, value) in item_sizes() {
                let variant = Variant::new(&target, key, value, None);
                let bytes = variant
                    .scatter_shared_bytes()
                    .max(variant.leaf_shared_bytes());
                assert!(
                    2 * bytes <= target.shared_memory,
                    "{arch} {key} {value}: {bytes}"
                );
            }
        }
    }
}
