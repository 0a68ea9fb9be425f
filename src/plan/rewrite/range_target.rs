//! The value at which a `RANGE` frame begins or ends for each row: its key plus or minus an offset.
//!
//! It is computed on the host, so months, time zones and rounding are exactly as on the CPU.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, Scalar, new_null_array};
use arrow::compute::kernels::{cmp, numeric, zip::zip};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, ScalarValue};

use crate::plan::zoned_range::Calendar;

#[derive(Clone, Debug, PartialEq)]
pub struct RangeTarget {
    /// The key's position among the engine's columns.
    pub key: usize,
    pub offset: ScalarValue,
    pub adds: bool,
}

impl RangeTarget {
    /// Null where it overflows. As in DataFusion, an unsigned key stops at 0.
    pub fn evaluate(&self, keys: &ArrayRef) -> Result<ArrayRef> {
        if let (Some(calendar), ScalarValue::IntervalMonthDayNano(Some(offset))) =
            (Calendar::of(keys.data_type()), &self.offset)
        {
            let offset = if self.adds {
                *offset
            } else {
                offset.wrapping_neg()
            };
            let ticks = cast(keys, &DataType::Int64)?;
            let targets: Int64Array = ticks
                .as_primitive::<Int64Type>()
                .unary_opt(|key| calendar.add(key, offset));
            return Ok(cast(&targets, keys.data_type())?);
        }
        let offset = self.offset.to_scalar()?;
        let keys = match keys.data_type().is_unsigned_integer() && !self.adds {
            true => &zip(&cmp::lt(keys, &offset)?, &offset, keys)?,
            false => keys,
        };
        // An error here is about the types, and not about any row.
        let no_rows = self.apply(&keys.slice(0, 0), &offset)?;
        self.or_null(keys, &offset, &no_rows)
    }

    fn apply(&self, keys: &ArrayRef, offset: &Scalar<ArrayRef>) -> Result<ArrayRef> {
        let apply = if self.adds {
            numeric::add
        } else {
            numeric::sub
        };
        Ok(apply(keys, offset)?)
    }

    /// Arrow fails a whole array for one row, so this halves it until that row is found.
    fn or_null(
        &self,
        keys: &ArrayRef,
        offset: &Scalar<ArrayRef>,
        like: &ArrayRef,
    ) -> Result<ArrayRef> {
        match (self.apply(keys, offset), keys.len()) {
            (Ok(targets), _) => Ok(targets),
            (Err(_), rows @ ..=1) => Ok(new_null_array(like.data_type(), rows)),
            (Err(_), rows) => {
                let earlier = self.or_null(&keys.slice(0, rows / 2), offset, like)?;
                let later = self.or_null(&keys.slice(rows / 2, rows - rows / 2), offset, like)?;
                Ok(concat(&[&earlier, &later])?)
            }
        }
    }

    /// Whether a later key can have an earlier target, as at the end of a month or of summer time.
    pub fn may_be_unordered(&self) -> bool {
        match self.offset {
            ScalarValue::IntervalMonthDayNano(Some(offset)) => {
                offset.months != 0 || offset.days != 0
            }
            ScalarValue::IntervalYearMonth(_) | ScalarValue::IntervalDayTime(_) => true,
            _ => false,
        }
    }
}
