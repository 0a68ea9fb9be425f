//! The warp and block sorts, run over each tile of a buffer.

use bytemuck::Pod;

use super::comparator::KeyOrder;
use super::launch::{self, THREADS};
use super::request::{SortBuffers, SortRequest};
use super::sort::Algorithm;
use super::tuning::{DECLARED_SHARED_BYTES, check_shared_memory};
use super::{Comparator, Direction, InvalidSort, Shape, Sort, permutation};
use crate::Result;
use crate::device::{Blocks, Program, Stream, kernels};

kernels! {
    struct TileKernels {
        fn sort_tiles(buffers: SortBuffers, count: u32, order: KeyOrder<'_>);
    }
}

/// How the lanes of a warp read and write their tile. The result is the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Each lane takes a contiguous run.
    Blocked,
    /// Neighbouring lanes take neighbouring items.
    Striped,
}

/// How a block sorts its tile.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockAlgorithm {
    /// A bitonic network. Ties come in any order.
    Bitonic,
    /// Networks for short runs, and then merges. Ties come in any order.
    Merge,
    /// Merges that keep the input order of ties.
    StableMerge,
}

#[derive(Debug, Clone, Copy)]
enum Group {
    Warp(Layout),
    Block(BlockAlgorithm),
}

/// Sorts each consecutive tile of a buffer by itself, in one launch. [`Sort`] runs it.
///
/// A tile has 1 to 63 `items` for each thread of a logical warp or a block, and the last may be partial.
/// These are the templates of `warp/sort.h` and `block/sort.h`, which a [`Program`] can include.
///
/// ```
/// # use datafusion_gpu_sort::device::{Device, DeviceSelector};
/// # use datafusion_gpu_sort::primitives::{Comparator, Layout, Sort, TileSort};
/// # let stream = Device::open(&DeviceSelector::Auto)?.stream()?;
/// let mut keys = stream.upload(&[6u32, 5, 4, 3, 2, 1])?;
/// TileSort::in_warps(&Comparator::natural(), Layout::Blocked, 2, 2).sort_keys(&stream, &mut keys)?;
/// assert_eq!(stream.download(&keys)?, [3, 4, 5, 6, 1, 2]);
/// # Ok::<(), datafusion_gpu_sort::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct TileSort<'a, K> {
    comparator: &'a Comparator<K>,
    group: Group,
    threads: u32,
    items: u32,
    direction: Direction,
}

impl<'a, K: Pod> TileSort<'a, K> {
    /// An ascending sort by logical warps of `lanes`, a power of two up to the GPU's wave width.
    /// Ties come in any order.
    pub fn in_warps(comparator: &'a Comparator<K>, layout: Layout, lanes: u32, items: u32) -> Self {
        Self {
            comparator,
            group: Group::Warp(layout),
            threads: lanes,
            items,
            direction: Direction::Ascending,
        }
    }

    /// An ascending sort by blocks of 1 to 1,024 `threads`. A tile's keys, with one more, must fit
    /// 48 KiB, and so must its values.
    pub fn in_blocks(
        comparator: &'a Comparator<K>,
        algorithm: BlockAlgorithm,
        threads: u32,
        items: u32,
    ) -> Self {
        Self {
            comparator,
            group: Group::Block(algorithm),
            threads,
            items,
            direction: Direction::Ascending,
        }
    }

    /// Sets the direction.
    pub fn direction(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    fn shape(&self) -> Shape {
        Shape::new(self.threads, self.items, 1)
    }

    fn block_threads(&self) -> u32 {
        match self.group {
            Group::Warp(_) => THREADS,
            Group::Block(_) => self.threads,
        }
    }

    fn program(&self, value_bytes: usize) -> Program {
        let program = self
            .comparator
            .program("device/tile_sort.h", self.direction, value_bytes)
            .define("TILE_THREADS", self.block_threads())
            .define("TILE_ITEMS", self.items);
        let (name, value) = match self.group {
            Group::Warp(Layout::Blocked) => ("WARP_LAYOUT", "BLOCKED"),
            Group::Warp(Layout::Striped) => ("WARP_LAYOUT", "STRIPED"),
            Group::Block(BlockAlgorithm::Bitonic) => ("TILE_ALGORITHM", "BITONIC"),
            Group::Block(BlockAlgorithm::Merge) => ("TILE_ALGORITHM", "MERGE"),
            Group::Block(BlockAlgorithm::StableMerge) => ("TILE_ALGORITHM", "STABLE_MERGE"),
        };
        program
            .define(name, value)
            .define("LOGICAL_WARP", self.threads)
    }
}

impl<K: Pod> Sort<K> for TileSort<'_, K> {}

impl<K: Pod> Algorithm<K> for TileSort<'_, K> {
    fn check(&self, stream: &Stream) -> Result<()> {
        let (lanes, wave) = (self.threads, stream.device().info().target.wave);
        if matches!(self.group, Group::Warp(_)) && !(lanes.is_power_of_two() && lanes <= wave) {
            return Err(InvalidSort::Shape(format!(
                "a logical warp is a power of two up to {wave}, not {lanes}"
            ))
            .into());
        }
        Ok(self.shape().check()?)
    }

    fn run(&self, request: &mut SortRequest) -> Result<()> {
        permutation::with_any_values(request, |request| {
            if let Group::Block(_) = self.group {
                let needed = self
                    .shape()
                    .block_sort_bytes(size_of::<K>(), request.values.item_bytes);
                check_shared_memory(needed, DECLARED_SHARED_BYTES)?;
            }
            let (stream, threads) = (request.stream, self.block_threads());
            let kernels =
                TileKernels::load(stream.device(), self.program(request.values.item_bytes))?;
            let tiles = request.len.div_ceil(threads * self.items) as usize;
            let blocks = Blocks::new(launch::blocks(stream, tiles, 256), threads);
            let (buffers, order) = (request.buffers_argument(), self.comparator.arguments());
            // SAFETY: the buffers hold `request.len` items. `Comparator::from_source` covers `less`.
            unsafe { kernels.sort_tiles(stream, blocks, buffers, request.len, order) }
        })
    }
}

#[cfg(test)]
pub(super) fn variants(target: &crate::device::Target) -> Vec<Program> {
    let order = Comparator::<u64>::natural();
    let sorts = [
        TileSort::in_warps(&order, Layout::Striped, target.wave, 4),
        TileSort::in_blocks(&order, BlockAlgorithm::Bitonic, 256, 4),
        TileSort::in_blocks(&order, BlockAlgorithm::Merge, 100, 3),
    ];
    sorts
        .map(|sort| TileKernels::checked(sort.program(4)))
        .into()
}
