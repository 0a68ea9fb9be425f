//! Finds the exact frame of each row among the rows that DataFusion holds, and computes the function.
//!
//! DataFusion drops old rows between calls, and does not say which row a call is for. So the state
//! is kept as keys, from which the positions are found again, and the calls are counted.

use std::ops::Range;
use std::sync::Arc;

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
    positions: Option<Positions>,
    peers_left: usize,
    rows_in_accumulator: usize,
}

/// Where the latest group of peers is, for as long as DataFusion passes the same array of keys.
#[derive(Debug)]
struct Positions {
    array: ArrayRef,
    keys: Int64Array,
    peers_end: usize,
    /// The end is before the start if the frame's last key is before its first.
    frame: [usize; 2],
}

impl Evaluator {
    pub fn new(frame: Frame, function: Function) -> Self {
        Self {
            frame,
            function,
            latest: None,
            positions: None,
            peers_left: 0,
            rows_in_accumulator: 0,
        }
    }

    fn next_peers(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (keys, arguments) = values.split_last().expect("the key follows the arguments");
        let frame = self.frame;
        let old_bounds = self.latest.as_ref().map(|(_, bounds, _)| *bounds);
        let positions = match self
            .positions
            .take()
            .filter(|it| Arc::ptr_eq(&it.array, keys))
        {
            Some(positions) => positions,
            None => self.find_positions(keys)?,
        };
        let (keys, row) = (&positions.keys, positions.peers_end);
        let key = keys.is_valid(row).then(|| keys.value(row));
        // As in DataFusion, a bound never moves back, though its time does at the end of a month.
        let bounds = [0, 1].map(|side| {
            frame
                .bound(key, side)
                .max(old_bounds.map_or(Rank::MIN, |old| old[side]))
        });
        let moved = frame.rows_of(keys, bounds, positions.frame);
        let [old, new] = [positions.frame, moved].map(|[start, end]| start..end.max(start));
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
        let peers_end = frame.skip_while(keys, row, |other| other <= frame.rank(key));
        self.peers_left = peers_end - row;
        self.positions = Some(Positions {
            peers_end,
            frame: moved,
            ..positions
        });
        self.latest = Some((frame.rank(key), bounds, result));
        Ok(())
    }

    fn find_positions(&self, array: &ArrayRef) -> Result<Positions> {
        let keys = cast(array, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .clone();
        let (peers_end, frame) = self
            .latest
            .as_ref()
            .map_or((0, [0; 2]), |(key, bounds, _)| {
                (
                    self.frame.skip_while(&keys, 0, |other| other <= *key),
                    self.frame.rows_of(&keys, *bounds, [0; 2]),
                )
            });
        Ok(Positions {
            array: array.clone(),
            keys,
            peers_end,
            frame,
        })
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

    /// The start and the end of the rows from `first` to `last`, which are not before `earlier`.
    fn rows_of(
        &self,
        keys: &Int64Array,
        [first, last]: [Rank; 2],
        earlier: [usize; 2],
    ) -> [usize; 2] {
        [
            self.skip_while(keys, earlier[0], |key| key < first),
            self.skip_while(keys, earlier[1], |key| key <= last),
        ]
    }

    /// The first row from `start` on whose key fails the test. It is usually near, so the steps double.
    fn skip_while(&self, keys: &Int64Array, start: usize, test: impl Fn(Rank) -> bool) -> usize {
        let holds = |row| test(self.rank(keys.is_valid(row).then(|| keys.value(row))));
        let (mut low, mut high) = (start, start);
        while high < keys.len() && holds(high) {
            (low, high) = (high + 1, keys.len().min(2 * high - start + 1));
        }
        while low < high {
            let middle = low.midpoint(high);
            match holds(middle) {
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
