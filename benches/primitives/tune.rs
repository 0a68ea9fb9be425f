//! Sweeps the kernels' shapes, and writes the fastest into the table that the sorts read.

use std::any::type_name;
use std::fmt::Write;

use bytemuck::Pod;
use datafusion_gpu_sort::Error;
use datafusion_gpu_sort::device::Stream;
use datafusion_gpu_sort::primitives::{
    BlockAlgorithm, Comparator, MergeSort, Number, RadixSort, Shape, Sort, TileSort, Tuning,
};
use rayon::prelude::*;

use crate::input::{Items, Spread};
use crate::{Filter, Result};

/// Cargo runs a benchmark in the package's folder.
const TABLE: &str = "src/primitives/tuning.txt";
/// The items that a sweep sorts, for each multiprocessor.
const ITEMS_PER_MULTIPROCESSOR: usize = 750_000;

const fn shapes<const N: usize>(numbers: [(u32, u32, u32); N]) -> [Shape; N] {
    let mut shapes = [Shape::new(0, 0, 0); N];
    let mut index = 0;
    while index < N {
        let (threads, items, blocks) = numbers[index];
        shapes[index] = Shape::new(threads, items, blocks);
        index += 1;
    }
    shapes
}

#[rustfmt::skip]
const SCATTER: &[Shape] = &shapes([
    (256, 12, 4), (256, 16, 3), (256, 24, 2), (256, 24, 3), (256, 32, 2), (384, 16, 2), (384, 20, 2), (384, 32, 1),
    (512, 8, 2), (512, 12, 2), (512, 16, 1), (512, 16, 2), (512, 24, 1), (512, 32, 1), (768, 16, 1), (1024, 12, 1),
]);
/// A leaf of under 3,072 items would take the scratch memory past a byte an item.
#[rustfmt::skip]
const LEAF: &[Shape] = &shapes([
    (256, 16, 3), (256, 16, 4), (384, 8, 3), (384, 8, 4), (384, 16, 2), (448, 8, 3), (512, 8, 2), (512, 8, 3), (512, 16, 2),
]);
/// Larger tiles gain 3% on long inputs, and lose 15% on short ones.
#[rustfmt::skip]
const MERGE: &[Shape] = &shapes([(128, 15, 8), (256, 7, 2), (256, 7, 6), (256, 11, 4), (256, 15, 3), (256, 15, 4), (512, 7, 3)]);
const BLOCK: &[Shape] = &shapes([
    (64, 4, 1),
    (128, 7, 1),
    (256, 8, 1),
    (256, 11, 1),
    (512, 7, 1),
]);

pub fn run(stream: &Stream, filter: Filter) -> Result {
    tune::<u32, ()>(stream, filter)?;
    tune::<u32, u32>(stream, filter)?;
    tune::<u32, u64>(stream, filter)?;
    tune::<u64, ()>(stream, filter)?;
    tune::<u64, u32>(stream, filter)?;
    tune::<u64, u64>(stream, filter)
}

fn tune<K: Number + Sync, V: Pod>(stream: &Stream, filter: Filter) -> Result {
    let info = stream.device().info();
    let len = ITEMS_PER_MULTIPROCESSOR * info.multiprocessors as usize;
    let mut sweep = Sweep {
        items: Items::<K, V>::new(stream, len, Spread::Uniform)?,
        filter,
        has_timed: false,
    };
    let order = Comparator::natural();

    let mut best = Tuning::built_in(&info.target, size_of::<K>(), size_of::<V>());
    let radix = |tuning| RadixSort::new().tuning(tuning);
    best.scatter = sweep
        .fastest("radix scatter", SCATTER, |scatter| {
            radix(Tuning { scatter, ..best })
        })?
        .unwrap_or(best.scatter);
    best.leaf = sweep
        .fastest("radix leaf", LEAF, |leaf| radix(Tuning { leaf, ..best }))?
        .unwrap_or(best.leaf);
    let merge = |merge| MergeSort::by(&order).tuning(Tuning { merge, ..best });
    best.merge = sweep
        .fastest("stable merge", MERGE, merge)?
        .unwrap_or(best.merge);
    // A type that the filter left out gets no row, which would pass for a measurement.
    if sweep.has_timed {
        let (key, value) = (size_of::<K>(), size_of::<V>());
        write_row(&format!("{} {key} {value} ", info.target.arch), best)?;
    }
    for algorithm in [
        BlockAlgorithm::Bitonic,
        BlockAlgorithm::Merge,
        BlockAlgorithm::StableMerge,
    ] {
        let name = format!("block {algorithm:?}");
        sweep.fastest(&name, BLOCK, |shape| {
            TileSort::in_blocks(&order, algorithm, shape.threads, shape.items)
        })?;
    }
    Ok(())
}

struct Sweep<'a, K, V> {
    items: Items<K, V>,
    filter: Filter<'a>,
    has_timed: bool,
}

impl<K: Pod, V: Pod> Sweep<'_, K, V> {
    /// Times each shape that the GPU can run.
    fn fastest<S: Sort<K> + Sync>(
        &mut self,
        kernel: &str,
        shapes: &[Shape],
        sort_with: impl Fn(Shape) -> S,
    ) -> Result<Option<Shape>> {
        let name = format!("{} {} {kernel}", type_name::<K>(), type_name::<V>());
        if !self.filter.allows(&name) {
            return Ok(None);
        }
        self.has_timed = true;
        let sorts: Vec<_> = shapes.iter().map(|shape| sort_with(*shape)).collect();
        let stream = &self.items.stream;
        // Sorting one item compiles a shape's kernels, and this does that on every core.
        let compile =
            |sort: &S| sort.sort_pairs(stream, &mut stream.zeroed(1)?, &mut stream.zeroed::<V>(1)?);
        let compiled: Vec<_> = sorts.par_iter().map(compile).collect();

        let mut times = Vec::new();
        for ((shape, sort), compiled) in shapes.iter().zip(&sorts).zip(compiled) {
            if let Err(Error::InvalidSort(_) | Error::Compile(_)) = compiled {
                println!("{name:26}{shape:10} does not fit this GPU");
                continue;
            }
            let milliseconds = self.items.time(sort)?;
            let rate = self.items.len() as f64 / milliseconds / 1e6;
            let bytes = rate * (size_of::<K>() + size_of::<V>()) as f64;
            println!(
                "{name:26}{shape:10} {milliseconds:7.3} ms {rate:6.2} G items/s {bytes:7.1} GB/s"
            );
            times.push((milliseconds, *shape));
        }
        let fastest = times.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Some(
            fastest.ok_or(format!("no shape of {name} compiles"))?.1,
        ))
    }
}

/// Replaces the table's row that starts with `prefix`, or adds it.
fn write_row(
    prefix: &str,
    Tuning {
        scatter,
        leaf,
        merge,
    }: Tuning,
) -> Result {
    let old = std::fs::read_to_string(TABLE)?;
    let mut table: String = old
        .split_inclusive('\n')
        .filter(|line| !line.starts_with(prefix))
        .collect();
    writeln!(table, "{prefix}{scatter} {leaf} {merge}")?;
    Ok(std::fs::write(TABLE, table)?)
}
