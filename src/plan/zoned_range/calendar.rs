//! Adds days and months to a time in a zone whose clocks change.

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use chrono::{DateTime, Months, NaiveDateTime, Offset, TimeDelta, TimeZone};

const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;

/// The zone and the unit of a timestamp.
#[derive(Clone, Copy, Debug)]
pub struct Calendar {
    zone: Tz,
    nanoseconds_per_tick: i128,
}

impl Calendar {
    /// `None` unless it is a timestamp in a named zone other than UTC.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let DataType::Timestamp(unit, Some(zone)) = data_type else {
            return None;
        };
        let is_fixed = zone.starts_with(['+', '-']) || **zone == *"UTC";
        Some(Self {
            zone: zone.parse().ok().filter(|_| !is_fixed)?,
            nanoseconds_per_tick: match unit {
                TimeUnit::Second => NANOSECONDS_PER_SECOND,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1_000,
                TimeUnit::Nanosecond => 1,
            },
        })
    }

    /// As Arrow does, except where that fails for a local time that is skipped or repeated. `None` if
    /// it overflows.
    pub fn add(&self, ticks: i64, interval: IntervalMonthDayNano) -> Option<i64> {
        let nanoseconds = i128::from(ticks) * self.nanoseconds_per_tick;
        let seconds = nanoseconds.div_euclid(NANOSECONDS_PER_SECOND);
        let mut time = DateTime::from_timestamp(seconds.try_into().ok()?, 0)?.naive_utc();
        let months = Months::new(interval.months.unsigned_abs());
        if interval.months != 0 {
            time = self.move_local(time, |local| match interval.months > 0 {
                true => local.checked_add_months(months),
                false => local.checked_sub_months(months),
            })?;
        }
        if interval.days != 0 {
            time = self.move_local(time, |local| {
                local.checked_add_signed(TimeDelta::days(interval.days.into()))
            })?;
        }
        let moved = (i128::from(time.and_utc().timestamp()) - seconds) * NANOSECONDS_PER_SECOND;
        let sum = nanoseconds + moved + i128::from(interval.nanoseconds);
        sum.div_euclid(self.nanoseconds_per_tick).try_into().ok()
    }

    /// As in DuckDB, a repeated time is the later one, and a skipped time is read as
    /// if the clocks had not changed yet.
    fn move_local(
        &self,
        utc: NaiveDateTime,
        change: impl Fn(NaiveDateTime) -> Option<NaiveDateTime>,
    ) -> Option<NaiveDateTime> {
        let offset_at = |utc| self.zone.offset_from_utc_datetime(&utc).fix();
        let local = change(utc.checked_add_offset(offset_at(utc))?)?;
        let offset = match self.zone.offset_from_local_datetime(&local).latest() {
            Some(offset) => offset.fix(),
            None => offset_at(local.checked_sub_signed(TimeDelta::days(1))?),
        };
        local.checked_sub_offset(offset)
    }
}
