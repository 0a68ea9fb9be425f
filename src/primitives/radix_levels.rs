//! Queues the radix sort's kernels. `kernels/device/radix_work.h` describes the method.
//!
//! The work lists live on the device, so the host never waits. It sizes them for the worst input,
//! and queues every level that the bit range could need. A level with no work returns at once.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::job::{ColumnsArgument, Job, value_type};
use super::number::{Encoding, low_bits};
use super::segments::SHORT_THREADS;
use super::{InvalidSort, Shape, Tuning, launch};
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Module, Program, Stream, Target};

const RADIX_BITS: u32 = 8;
const RADIX: u32 = 1 << RADIX_BITS;
/// The longest segment that a warp sorts, at a cost that grows with the square of its length.
const LONGEST_SHORT: u32 = 128;
/// From this length on, counting a bucket twice can save more than a spare level's launches cost.
const SPARE_LEVEL_FROM: u32 = 1 << 22;
/// The blocks of the count kernel that a multiprocessor runs at once.
const COUNT_BLOCKS: u32 = 6;
/// Grids are this many times what the card runs at once, so that it can even out the load.
const OVERSUBSCRIPTION: u32 = 8;

const BUCKET_BYTES: usize = 40;
const LEAF_BYTES: usize = 8;
const LEVEL_SIZE_WORDS: usize = 3;

/// The kernels for one size of key and of value.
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
            .define("COUNT_BLOCKS", COUNT_BLOCKS)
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
        self.scatter.tile() * item_bytes + self.ranker_bytes(self.scatter) + 4 * RADIX
    }

    fn leaf_shared_bytes(&self) -> u32 {
        let tile = self.leaf.tile();
        let scans = self.leaf.threads / self.wave * 12 + 32;
        tile * (self.word_bytes() + 2) + (4 * tile).max(self.ranker_bytes(self.leaf)) + scans
    }

    fn load(&self, stream: &Stream) -> Result<Module> {
        let needed = self.scatter_shared_bytes().max(self.leaf_shared_bytes());
        let limit = stream.device().info().target.shared_memory;
        if needed > limit {
            let reason = format!(
                "these shapes need {needed} bytes of shared memory, and the card has {limit}"
            );
            return Err(InvalidSort::Shape(reason).into());
        }
        stream.device().load(&self.program())
    }
}

#[cfg(test)]
pub(super) fn variants(target: &Target) -> impl Iterator<Item = Program> {
    let sizes = [1, 2, 4, 8]
        .into_iter()
        .flat_map(|key| [0, 4, 8].map(|value| (key, value)));
    sizes.map(|(key, value)| Variant::new(target, key, value, None).program())
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Level {
    size: DevicePtr<u32>,
    buckets: DevicePtr<u8>,
    bucket_of_chunk: DevicePtr<u8>,
}

/// As in `kernels/device/radix_work.h`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RadixJob {
    columns: ColumnsArgument,
    encoding: Encoding,
    key_bits: u64,
    level: Level,
    next_level: Level,
    leaf_count: DevicePtr<u32>,
    leaves: DevicePtr<u8>,
    bucket_of_tile: DevicePtr<u8>,
    offsets: DevicePtr<u8>,
    tiles_per_chunk: u32,
    levels_left: u32,
}

/// The most work that any input can make.
struct Bounds {
    levels: u32,
    /// In one level, as are the next two.
    buckets: usize,
    tiles: usize,
    chunks: usize,
    tiles_per_chunk: usize,
    leaves: usize,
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
        let buckets = if levels > 0 { len / capacity } else { 0 };
        let full_tiles = if levels > 0 {
            len / variant.scatter.tile() as usize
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
            tiles_per_chunk,
            leaves: from_buckets + from_segments,
        }
    }

    /// The leaf count, and the size of each level and of the empty one after the last.
    fn counters(&self) -> usize {
        1 + LEVEL_SIZE_WORDS * (self.levels as usize + 1)
    }

    /// Points `work` at lists of these sizes, with the first level as the next.
    fn allocate(
        &self,
        stream: &Stream,
        work: &mut RadixJob,
    ) -> Result<(DeviceBuffer<u32>, DeviceBuffer<u8>)> {
        let mut counters = stream.uninit(self.counters())?;
        work.leaf_count = counters.write_on(stream)?;
        work.next_level.size = work.leaf_count.offset(1);
        work.tiles_per_chunk = self.tiles_per_chunk as u32;
        let lists = [
            (&mut work.offsets, self.tiles * 4 * RADIX as usize),
            (&mut work.leaves, self.leaves * LEAF_BYTES),
            (&mut work.level.buckets, self.buckets * BUCKET_BYTES),
            (&mut work.next_level.buckets, self.buckets * BUCKET_BYTES),
            (&mut work.level.bucket_of_chunk, self.chunks * 4),
            (&mut work.next_level.bucket_of_chunk, self.chunks * 4),
            (&mut work.bucket_of_tile, self.tiles * 4),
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

/// Sorts a job whose keys are numbers, and whose values the kernels can move.
pub(super) fn sort(
    job: &mut Job,
    encoding: Encoding,
    bits: Range<u32>,
    tuning: Option<Tuning>,
) -> Result<()> {
    let stream = job.stream;
    let variant = Variant::new(
        job.target(),
        job.keys.item_bytes,
        job.values.item_bytes,
        tuning,
    );
    let module = variant.load(stream)?;
    let bounds = Bounds::new(job, &variant, bits.len());
    if bounds.levels > 0 {
        if bits.len() <= RADIX_BITS as usize {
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

    let _lists = match job.segments {
        Some(segments) => {
            let (mut counters, lists) = bounds.allocate(stream, &mut work)?;
            stream.fill_bytes(&mut counters, 0)?;
            let (grid, per_warp) = segments.deal(stream);
            let (kernel, segments) = (
                module.kernel("radix_start_segments")?,
                segments.argument(stream)?,
            );
            // SAFETY: the segments fit the columns, and the lists have room for them.
            unsafe {
                stream.launch(
                    &kernel,
                    grid,
                    SHORT_THREADS,
                    0,
                    &[&work, &segments, &per_warp],
                )
            }?;
            Some((counters, lists))
        }
        None if bounds.levels > 0 => {
            let lists = bounds.allocate(stream, &mut work)?;
            let (kernel, counters) = (module.kernel("radix_start")?, bounds.counters() as u32);
            // SAFETY: there are this many counters, and the lists have room for one bucket.
            unsafe { stream.launch(&kernel, 1, variant.wave, 0, &[&work, &counters, &job.len]) }?;
            Some(lists)
        }
        None => None,
    };
    split_buckets(job, &module, &variant, &bounds, work)?;

    if job.segments.is_some() && job.longest() <= LONGEST_SHORT {
        return Ok(());
    }
    let Shape {
        threads, blocks, ..
    } = variant.leaf;
    let grid = launch::blocks(stream, bounds.leaves.max(1), blocks * OVERSUBSCRIPTION);
    let kernel = module.kernel("radix_finish")?;
    // SAFETY: the leaves lie inside the columns. With no list, the columns fit one leaf.
    unsafe {
        stream.launch(
            &kernel,
            grid,
            threads,
            variant.leaf_shared_bytes(),
            &[&work, &job.len],
        )
    }
}

fn split_buckets(
    job: &Job,
    module: &Module,
    variant: &Variant,
    bounds: &Bounds,
    mut work: RadixJob,
) -> Result<()> {
    let Shape {
        threads, blocks, ..
    } = variant.scatter;
    let grid = |work, per_multiprocessor| launch::blocks(job.stream, work, per_multiprocessor);
    let launches = [
        (
            module.kernel("radix_count")?,
            grid(bounds.chunks, 2 * COUNT_BLOCKS),
            RADIX,
            0,
        ),
        (
            module.kernel("radix_scan")?,
            grid(bounds.buckets, COUNT_BLOCKS),
            RADIX,
            0,
        ),
        (
            module.kernel("radix_scatter")?,
            grid(bounds.tiles, blocks * OVERSUBSCRIPTION),
            threads,
            variant.scatter_shared_bytes(),
        ),
    ];
    for levels_left in (0..bounds.levels).rev() {
        (work.level, work.next_level) = (work.next_level, work.level);
        work.next_level.size = work.level.size.offset(LEVEL_SIZE_WORDS);
        work.levels_left = levels_left;
        for (kernel, grid, threads, shared_bytes) in &launches {
            // SAFETY: the buckets lie inside the columns, and the lists have room for the worst input.
            unsafe {
                job.stream
                    .launch(kernel, *grid, *threads, *shared_bytes, &[&work])
            }?;
        }
    }
    Ok(())
}
