//! Our sorts beside CUB's, on the same input. The two results must agree.

use std::any::type_name;

use bytemuck::Pod;
use datafusion_gpu_sort::device::Stream;
use datafusion_gpu_sort::primitives::{Comparator, MergeSort, Number, RadixSort, Segments, Sort};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::input::{Items, Spread};
use crate::peer::Cub;
use crate::{Filter, Result};

const LENGTHS: [usize; 5] = [10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
const SEGMENTED_ITEMS: usize = 100_000_000;
const INTEGER_SPREADS: [Spread; 6] = [
    Spread::Uniform,
    Spread::Sorted,
    Spread::Reversed,
    Spread::AllEqual,
    Spread::SixteenValues,
    Spread::Zipf,
];

struct Race<'a> {
    stream: &'a Stream,
    cub: &'a Cub,
    filter: Filter<'a>,
}

pub fn run(stream: &Stream, cub: &Cub, filter: Filter) -> Result {
    let race = Race {
        stream,
        cub,
        filter,
    };
    println!("Our milliseconds, and CUB's over ours, for {LENGTHS:?} items");
    race.device_wide("radix", &RadixSort::<u64>::new(), &INTEGER_SPREADS)?;
    race.device_wide("radix", &RadixSort::<u32>::new(), &INTEGER_SPREADS)?;
    race.device_wide("radix", &RadixSort::<f64>::new(), &[Spread::Normal])?;
    race.device_wide("radix", &RadixSort::<f32>::new(), &[Spread::Normal])?;
    race.device_wide(
        "merge",
        &MergeSort::by(&Comparator::<u64>::natural()),
        &INTEGER_SPREADS,
    )?;
    race.device_wide(
        "merge",
        &MergeSort::by(&Comparator::<u32>::natural()),
        &INTEGER_SPREADS,
    )?;

    let mut ratios = Vec::new();
    for length in [10, 100, 1_000, 10_000, 1_000_000] {
        ratios.extend(race.segmented(&length.to_string(), || length)?);
    }
    // A length of n or more has a chance of 1 / n.
    let mut rng = StdRng::seed_from_u64(1);
    ratios.extend(race.segmented("power law", || {
        (1.0 / rng.random_range(1e-8..1.0f64)) as usize
    })?);
    if !ratios.is_empty() {
        let mean = ratios
            .iter()
            .product::<f64>()
            .powf(1.0 / ratios.len() as f64);
        println!("segmented, geometric mean: {mean:.2}x");
    }
    Ok(())
}

impl Race<'_> {
    fn device_wide<K: Number>(
        &self,
        algorithm: &str,
        sort: &impl Sort<K>,
        spreads: &[Spread],
    ) -> Result {
        for spread in spreads {
            self.row::<K, u32>(algorithm, sort, *spread)?;
            self.row::<K, ()>(algorithm, sort, *spread)?;
        }
        Ok(())
    }

    fn row<K: Number, V: Pod>(
        &self,
        algorithm: &str,
        sort: &impl Sort<K>,
        spread: Spread,
    ) -> Result {
        let name = format!(
            "{algorithm} {} {} {spread:?}",
            type_name::<K>(),
            if size_of::<V>() > 0 { "pairs" } else { "keys" }
        );
        let mut cells = String::new();
        for len in LENGTHS
            .into_iter()
            .filter(|len| self.filter.allows(&format!("{name} {len};")))
        {
            let (mut ours, mut theirs) = (
                Items::<K, V>::new(self.stream, len, spread)?,
                Items::new(self.stream, len, spread)?,
            );
            let our_time = ours.time(sort)?;
            let their_time = self.cub.time(
                &format!("{algorithm}_{}", type_name::<K>()),
                &mut theirs,
                None,
            )?;
            ours.assert_equals(&theirs)?;
            cells += &format!(" {our_time:7.3} {:5.2}x", their_time / our_time);
        }
        if !cells.is_empty() {
            println!("{name:29}{cells}");
        }
        Ok(())
    }

    /// Returns the time of CUB's faster way over ours.
    fn segmented(
        &self,
        lengths: &str,
        mut next_length: impl FnMut() -> usize,
    ) -> Result<Option<f64>> {
        let name = format!("segments of {lengths};");
        if !self.filter.allows(&name) {
            return Ok(None);
        }
        let mut end = 0;
        let ranges = std::iter::from_fn(|| {
            let begin = end;
            end = SEGMENTED_ITEMS.min(begin + next_length());
            (begin < end).then_some(begin as u64..end as u64)
        });
        let segments = Segments::from_ranges(self.stream, ranges)?;
        let new_items = || Items::<u64, u32>::new(self.stream, SEGMENTED_ITEMS, Spread::Uniform);
        let (mut ours, mut theirs) = (new_items()?, new_items()?);
        let by_segments = self
            .cub
            .time("segmented_u64", &mut theirs, Some(&segments))?;
        let by_tags = self.cub.time(
            "radix_tagged",
            &mut theirs.tagged(&segments)?,
            Some(&segments),
        )?;
        let merge = ours.time(&MergeSort::by(&Comparator::natural()).segments(&segments))?;
        ours.assert_equals(&theirs)?;
        let radix = ours.time(&RadixSort::new().segments(&segments))?;
        ours.assert_equals(&theirs)?;
        let ratio = by_segments.min(by_tags) / radix;
        println!(
            "{name:23} radix {radix:6.2} {ratio:5.2}x, merge {merge:6.2}; CUB segmented {by_segments:6.2}, by (segment, key) {by_tags:6.2}"
        );
        Ok(Some(ratio))
    }
}
