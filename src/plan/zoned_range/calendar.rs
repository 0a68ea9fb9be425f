//! Adds days and months to a time in a zone whose clocks change.

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use chrono::{DateTime, Months, NaiveDateTime, Offset, TimeDelta, TimeZone};

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;

/// The zone and the unit of a timestamp.
#[derive(Clone, Copy, Debug)]
pub struct Calendar {
    zone: Tz,
    ticks_per_second: i64,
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
            ticks_per_second: match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1_000,
                TimeUnit::Microsecond => 1_000_000,
                TimeUnit::Nanosecond => NANOSECONDS_PER_SECOND,
            },
        })
    }

    /// As Arrow does, except where that fails for a local time that is skipped or repeated. `None` if
    /// it overflows.
    pub fn add(&self, ticks: i64, interval: IntervalMonthDayNano) -> Option<i64> {
        let whole_seconds = match (interval.months, interval.days) {
            (0, 0) => 0,
            _ => self.seconds_moved(ticks.div_euclid(self.ticks_per_second), interval)?,
        };
        let fraction = interval
            .nanoseconds
            .div_euclid(NANOSECONDS_PER_SECOND / self.ticks_per_second);
        let moved =
            i128::from(whole_seconds) * i128::from(self.ticks_per_second) + i128::from(fraction);
        (i128::from(ticks) + moved).try_into().ok()
    }

    /// How far the months and the days of `interval` move a time.
    fn seconds_moved(&self, seconds: i64, interval: IntervalMonthDayNano) -> Option<i64> {
        let mut time = DateTime::from_timestamp(seconds, 0)?.naive_utc();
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
        Some(time.and_utc().timestamp() - seconds)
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
