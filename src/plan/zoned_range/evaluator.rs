//! Finds the exact frame of each row among the rows that DataFusion holds, and computes the function.
//!
//! DataFusion drops old rows between calls, and does not say which row a call is for. So the state
//! is kept as keys and not as positions, and the calls are counted.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNano};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, PartitionEvaluator};

use super::calendar::Calendar;

/// A key as a number that rises in the window's order. Nulls are at either end.
type Rank = i128;

#[derive(Debug)]
pub enum Function {
    /// With its result for an empty frame.
    Aggregate(Box<dyn Accumulator>, ScalarValue),
    OfFrame(Box<dyn PartitionEvaluator>),
}

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub calendar: Calendar,
    pub order: SortOptions,
    /// What to add to a key for the start and the end. `None` for the partition's edge.
    pub offsets: [Option<IntervalMonthDayNano>; 2],
}

#[derive(Debug)]
pub struct Evaluator {
    frame: Frame,
    function: Function,
    /// The latest group of peers: its key, the first and last key of its frame, and its result.
    latest: Option<(Rank, [Rank; 2], ScalarValue)>,
    peers_left: usize,
    rows_in_accumulator: usize,
}

impl Evaluator {
    pub fn new(frame: Frame, function: Function) -> Self {
        Self {
            frame,
            function,
            latest: None,
            peers_left: 0,
            rows_in_accumulator: 0,
        }
    }

    fn next_peers(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (keys, arguments) = values.split_last().expect("the key follows the arguments");
        let keys = cast(keys, &DataType::Int64)?;
        let (frame, keys) = (self.frame, keys.as_primitive::<Int64Type>());
        let rows_of = |[first, last]: [Rank; 2]| {
            let start = frame.count_while(keys, |key| key < first);
            start..frame.count_while(keys, |key| key <= last).max(start)
        };
        let (row, old_bounds) = match &self.latest {
            Some((key, bounds, _)) => (rows_of([*key; 2]).end, Some(*bounds)),
            None => (0, None),
        };
        let key = keys.is_valid(row).then(|| keys.value(row));
        // As in DataFusion, a bound never moves back, though its time does at the end of a month.
        let bounds = [0, 1].map(|side| {
            frame
                .bound(key, side)
                .max(old_bounds.map_or(Rank::MIN, |old| old[side]))
        });
        let (old, new) = (old_bounds.map_or(0..0, rows_of), rows_of(bounds));
        let result = match &mut self.function {
            Function::OfFrame(function) => function.evaluate(values, &new)?,
            Function::Aggregate(accumulator, if_empty) => {
                let slice = |rows: &Range<usize>| {
                    Vec::from_iter(arguments.iter().map(|it| it.slice(rows.start, rows.len())))
                };
                let (entering, leaving) = (
                    old.end.max(new.start)..new.end,
                    old.start..old.end.min(new.start),
                );
                if !entering.is_empty() {
                    accumulator.update_batch(&slice(&entering))?;
                }
                if !leaving.is_empty() {
                    accumulator.retract_batch(&slice(&leaving))?;
                }
                self.rows_in_accumulator =
                    self.rows_in_accumulator + entering.len() - leaving.len();
                match self.rows_in_accumulator {
                    0 => if_empty.clone(),
                    _ => accumulator.evaluate()?,
                }
            }
        };
        self.peers_left = rows_of([frame.rank(key); 2]).len();
        self.latest = Some((frame.rank(key), bounds, result));
        Ok(())
    }
}

impl Frame {
    fn rank(&self, key: Option<i64>) -> Rank {
        match key {
            None if self.order.nulls_first => Rank::MIN,
            None => Rank::MAX,
            Some(key) if self.order.descending => -Rank::from(key),
            Some(key) => key.into(),
        }
    }

    /// The first key of the frame for `side` 0, and the last for 1.
    fn bound(&self, key: Option<i64>, side: usize) -> Rank {
        let (Some(offset), Some(key)) = (self.offsets[side], key) else {
            return self.offsets[side].map_or([Rank::MIN, Rank::MAX][side], |_| self.rank(None));
        };
        match self.calendar.add(key, offset) {
            // It is past every key, and short of the nulls.
            None if (super::max_nanoseconds(offset) > 0) != self.order.descending => Rank::MAX - 1,
            None => Rank::MIN + 1,
            time => self.rank(time),
        }
    }

    /// How many of the first keys `holds` for.
    fn count_while(&self, keys: &Int64Array, holds: impl Fn(Rank) -> bool) -> usize {
        let (mut low, mut high) = (0, keys.len());
        while low < high {
            let middle = low.midpoint(high);
            match holds(self.rank(keys.is_valid(middle).then(|| keys.value(middle)))) {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        low
    }
}

impl PartitionEvaluator for Evaluator {
    fn uses_window_frame(&self) -> bool {
        true
    }

    fn supports_bounded_execution(&self) -> bool {
        true
    }

    fn evaluate(
        &mut self,
        values: &[ArrayRef],
        _wider_frame: &Range<usize>,
    ) -> Result<ScalarValue> {
        if self.peers_left == 0 {
            self.next_peers(values)?;
        }
        self.peers_left -= 1;
        Ok(self.latest.as_ref().expect("it has been set").2.clone())
    }
}
