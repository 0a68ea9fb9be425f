//! The kernel shapes for each architecture, from `tuning.txt`.

use std::fmt;
use std::sync::LazyLock;

use super::InvalidSort;
use crate::Result;
use crate::device::{Program, Stream, Target};

/// The shared memory that a kernel can declare on every GPU.
pub(super) const DECLARED_SHARED_BYTES: u32 = 48 << 10;

/// How a kernel's blocks are built. It prints as `threads`x`items`x`blocks`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// The threads in a block.
    pub threads: u32,
    /// The items that each thread holds.
    pub items: u32,
    /// The blocks that should share a multiprocessor. On NVIDIA it limits their registers.
    pub blocks: u32,
}

impl Shape {
    /// A shape with these fields.
    pub const fn new(threads: u32, items: u32, blocks: u32) -> Self {
        Self {
            threads,
            items,
            blocks,
        }
    }

    /// The items that a block holds.
    pub fn tile(self) -> u32 {
        self.threads * self.items
    }

    pub(super) fn check(self) -> Result<(), InvalidSort> {
        if (1..=1024).contains(&self.threads)
            && (1..=63).contains(&self.items)
            && (1..=32).contains(&self.blocks)
        {
            return Ok(());
        }
        Err(InvalidSort::Shape(format!(
            "a shape has 1 to 1024 threads, 1 to 63 items and 1 to 32 blocks, not {self}"
        )))
    }

    /// The size of a `BlockSort` of this shape.
    pub(super) fn block_sort_bytes(self, key_bytes: usize, value_bytes: usize) -> usize {
        let tile = self.tile() as usize;
        ((tile + 1) * key_bytes).max(tile * value_bytes)
    }

    pub(super) fn define(self, kernel: &str, program: Program) -> Program {
        program
            .define(&format!("{kernel}_THREADS"), self.threads)
            .define(&format!("{kernel}_ITEMS"), self.items)
            .define(&format!("{kernel}_BLOCKS"), self.blocks)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('x').map(|number| number.parse().ok());
        Some(Self::new(
            numbers.next()??,
            numbers.next()??,
            numbers.next()??,
        ))
    }
}

pub(super) fn check_shared_memory(needed: usize, limit: u32) -> Result<(), InvalidSort> {
    if needed > limit as usize {
        return Err(InvalidSort::Shape(format!(
            "this shape needs {needed} bytes of shared memory, and the limit is {limit}"
        )));
    }
    Ok(())
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}x{}x{}", self.threads, self.items, self.blocks))
    }
}

/// The shapes of the device-wide kernels, for one size of key and of value.
///
/// The sorts read them from a built-in table, which `cargo bench --bench primitives -- tune` writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tuning {
    /// The radix kernel that splits a tile by one digit. It needs whole warps, 256 threads or more.
    pub scatter: Shape,
    /// The radix kernel that finishes a bucket in shared memory. It needs the same, and 8 or 16 items.
    pub leaf: Shape,
    /// The merge sort's kernels. They need two warps, and a tile that fits 48 KiB.
    pub merge: Shape,
}

struct Row {
    arch: &'static str,
    key_bytes: usize,
    value_bytes: usize,
    tuning: Tuning,
}

impl Row {
    fn parse(line: &'static str) -> Option<Self> {
        let mut fields = line.split_whitespace();
        let (arch, key_bytes, value_bytes) = (
            fields.next()?,
            fields.next()?.parse().ok()?,
            fields.next()?.parse().ok()?,
        );
        let mut shape = || Shape::parse(fields.next()?);
        let tuning = Tuning {
            scatter: shape()?,
            leaf: shape()?,
            merge: shape()?,
        };
        Some(Self {
            arch,
            key_bytes,
            value_bytes,
            tuning,
        })
    }
}

static TABLE: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let rows = include_str!("tuning.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    rows.map(|line| Row::parse(line).expect("tuning.txt is well formed"))
        .collect()
});

impl Tuning {
    /// Fits every GPU, and keys of up to 16 bytes, in 64 KiB of shared memory.
    const PORTABLE: Self = Self {
        scatter: Shape::new(512, 8, 2),
        leaf: Shape::new(512, 8, 2),
        merge: Shape::new(256, 7, 2),
    };

    /// The shapes that sorts of keys and values of these sizes use on `target`.
    pub fn built_in(target: &Target, key_bytes: usize, value_bytes: usize) -> Self {
        let wanted = (target.arch.as_str(), key_bytes.max(4), value_bytes);
        let row = TABLE
            .iter()
            .find(|row| (row.arch, row.key_bytes, row.value_bytes) == wanted);
        row.map_or(Self::PORTABLE, |row| row.tuning)
    }

    pub(super) fn check(self, stream: &Stream) -> Result<()> {
        [self.scatter, self.leaf, self.merge]
            .into_iter()
            .try_for_each(Shape::check)?;
        let wave = stream.device().info().target.wave;
        let ranks = |shape: Shape| shape.threads >= 256 && shape.threads.is_multiple_of(wave);
        if !ranks(self.scatter) || !ranks(self.leaf) || ![8, 16].contains(&self.leaf.items) {
            let reason = "the radix kernels need whole warps and 256 threads, and a leaf needs 8 or 16 items a thread";
            return Err(InvalidSort::Shape(reason.into()).into());
        }
        if self.merge.threads < 2 * wave {
            let reason = format!("the merge kernels need two warps, or {} threads", 2 * wave);
            return Err(InvalidSort::Shape(reason).into());
        }
        Ok(())
    }
}
