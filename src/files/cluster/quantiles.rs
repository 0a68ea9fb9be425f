//! Turns the values of a column, of any type, into their quantiles.

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, Rows};
use datafusion::common::Result;
use rayon::slice::ParallelSliceMut;

/// The bits of a quantile. Four columns fit in a 64-bit position.
pub const BITS: u32 = 12;
const QUANTILES: usize = 1 << BITS;

pub struct Quantiles {
    converter: RowConverter,
    /// The distinct values among the quantiles' upper bounds, in order, in Arrow's row format.
    bounds: Vec<Box<[u8]>>,
    /// For each, the first quantile that it bounds. One more entry is the number of quantiles.
    starts: Vec<u32>,
}

impl Quantiles {
    /// `converter` made the `sample`, which is not empty.
    pub fn new(converter: RowConverter, sample: &Rows) -> Self {
        let mut values = Vec::from_iter(sample.iter().map(|row| row.data()));
        values.par_sort_unstable();
        let (mut bounds, mut starts) = (Vec::<Box<[u8]>>::new(), vec![]);
        for quantile in 0..QUANTILES {
            let bound = values[((quantile + 1) * values.len() - 1) / QUANTILES];
            if bounds.last().is_none_or(|last| **last != *bound) {
                bounds.push(bound.into());
                starts.push(quantile as u32);
            }
        }
        starts.push(QUANTILES as u32);
        Self {
            converter,
            bounds,
            starts,
        }
    }

    /// A value that fills many quantiles gets the middle one, so that few values still spread over
    /// the whole range.
    pub fn of(&self, values: ArrayRef) -> Result<Vec<u32>> {
        let rows = self.converter.convert_columns(&[values])?;
        let quantile = |value: &[u8]| {
            let place =
                self.bounds[..self.bounds.len() - 1].partition_point(|bound| **bound < *value);
            match *self.bounds[place] == *value {
                true => (self.starts[place] + self.starts[place + 1] - 1) / 2,
                false => self.starts[place],
            }
        };
        Ok(rows.iter().map(|row| quantile(row.data())).collect())
    }
}
