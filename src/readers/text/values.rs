//! The narrowest type that holds every value of a column exactly as it is written.

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Date32Type, TimeUnit};

const UTC: &str = "+00:00";

/// What the values so far have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Values {
    #[default]
    None,
    Booleans,
    Numbers(Numbers),
    Times(Times),
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Numbers {
    fit_integers: bool,
    fit_floats: bool,
    /// The most digits before and after the point. `None` after an exponent, NaN or infinity.
    digits: Option<(usize, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Times {
    /// The most digits of a second. `None` for dates alone.
    digits: Option<usize>,
    has_zone: bool,
    fit_nanoseconds: bool,
}

impl Values {
    pub fn of<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let mut all = Self::None;
        for value in values {
            all = all.and(Self::of_one(value));
            if all == Self::Text {
                break;
            }
        }
        all
    }

    fn of_one(value: &str) -> Self {
        if value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false") {
            return Self::Booleans;
        }
        let number = Numbers::of(value).map(Self::Numbers);
        number
            .or_else(|| Times::of(value).map(Self::Times))
            .unwrap_or(Self::Text)
    }

    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, either) | (either, Self::None) => either,
            (Self::Booleans, Self::Booleans) => self,
            (Self::Numbers(a), Self::Numbers(b)) => Self::Numbers(Numbers {
                fit_integers: a.fit_integers && b.fit_integers,
                fit_floats: a.fit_floats && b.fit_floats,
                digits: a
                    .digits
                    .zip(b.digits)
                    .map(|(a, b)| (a.0.max(b.0), a.1.max(b.1))),
            }),
            (Self::Times(a), Self::Times(b)) if a.has_zone == b.has_zone => Self::Times(Times {
                digits: a.digits.max(b.digits),
                fit_nanoseconds: a.fit_nanoseconds && b.fit_nanoseconds,
                ..a
            }),
            _ => Self::Text,
        }
    }

    pub fn data_type(self) -> DataType {
        let exact = match self {
            Self::None | Self::Text => None,
            Self::Booleans => Some(DataType::Boolean),
            Self::Numbers(numbers) => numbers.data_type(),
            Self::Times(times) => times.data_type(),
        };
        exact.unwrap_or(DataType::Utf8)
    }
}

impl Numbers {
    fn of(text: &str) -> Option<Self> {
        if matches!(text, "NaN" | "nan" | "inf" | "-inf") {
            return Some(Self {
                fit_integers: false,
                fit_floats: true,
                digits: None,
            });
        }
        let (whole, rest) = split_digits(text.strip_prefix('-').unwrap_or(text));
        let after_point = rest.strip_prefix('.');
        let (fraction, exponent) = after_point.map_or(("", rest), split_digits);
        let count = whole.len() + fraction.len();
        // `00501` is a code, whose zeros a number would lose.
        let is_padded = whole.len() > 1 && whole.starts_with('0');
        if count == 0 || is_padded || !(exponent.is_empty() || exponent.starts_with(['e', 'E'])) {
            return None;
        }
        let is_short = exponent.is_empty() && count <= f64::DIGITS as usize;
        Some(Self {
            fit_integers: rest.is_empty() && (is_short || text.parse::<i64>().is_ok()),
            fit_floats: is_short || prints_as(text.parse().ok()?, &[whole, fraction].concat()),
            digits: exponent.is_empty().then_some((whole.len(), fraction.len())),
        })
    }

    fn data_type(self) -> Option<DataType> {
        if self.fit_integers {
            return Some(DataType::Int64);
        }
        // Long integers are identifiers, even where each happens to be a float.
        if self.fit_floats
            && self
                .digits
                .is_none_or(|(whole, scale)| scale > 0 || whole < 19)
        {
            return Some(DataType::Float64);
        }
        let (whole, scale) = self.digits?;
        let precision = u8::try_from(whole + scale).ok()?;
        (precision <= DECIMAL128_MAX_PRECISION)
            .then_some(DataType::Decimal128(precision, scale as i8))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Whether `value` gives these digits back, in its shortest form or rounded to as many.
fn prints_as(value: f64, digits: &str) -> bool {
    let digits = digits.trim_matches('0');
    let matches = |printed: String| {
        let printed = printed.bytes().take_while(|&byte| byte != b'e');
        printed.filter(u8::is_ascii_digit).eq(digits.bytes())
    };
    digits.is_empty()
        || matches(format!("{value:e}"))
        || matches(format!("{value:.*e}", digits.len().min(800) - 1))
}

impl Times {
    fn of(text: &str) -> Option<Self> {
        const DATE: &str = "0000-00-00";
        const TIME: &str = "0000-00-00 00:00:00";
        let has_shape = |shape: &str| {
            text.len() >= shape.len()
                && shape
                    .bytes()
                    .zip(text.bytes())
                    .all(|(wanted, byte)| match wanted {
                        b'0' => byte.is_ascii_digit(),
                        b' ' => byte == b' ' || byte == b'T',
                        _ => byte == wanted,
                    })
        };
        let (digits, zone) = if has_shape(TIME) {
            let rest = &text[TIME.len()..];
            let (fraction, zone) = rest.strip_prefix('.').map_or(("", rest), split_digits);
            // A leap second would become the one before it.
            (!text[..TIME.len()].ends_with("60")).then_some(())?;
            string_to_datetime(&UTC.parse::<Tz>().ok()?, text).ok()?;
            (Some(fraction.len()), zone)
        } else {
            Date32Type::parse(text).filter(|_| has_shape(DATE) && text.len() == DATE.len())?;
            (None, "")
        };
        Some(Self {
            digits,
            has_zone: !zone.is_empty(),
            fit_nanoseconds: ("1678".."2262").contains(&&text[..4]),
        })
    }

    fn data_type(self) -> Option<DataType> {
        let unit = match self.digits {
            None => return Some(DataType::Date32),
            Some(0) => TimeUnit::Second,
            Some(1..=3) => TimeUnit::Millisecond,
            Some(4..=6) => TimeUnit::Microsecond,
            Some(7..=9) if self.fit_nanoseconds => TimeUnit::Nanosecond,
            Some(_) => return None,
        };
        Some(DataType::Timestamp(unit, self.has_zone.then(|| UTC.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::Values;

    #[test]
    fn the_type_holds_every_value_as_written() {
        for (values, data_type) in [
            ("1|-20|9223372036854775807", "Int64"),
            (
                "1|2.5|.5|1e-7|NaN|0.30000000000000004|0.10000000000000001",
                "Float64",
            ),
            ("9007199254740993|0.5", "Decimal128(17, 1)"),
            ("12345678901234567.89|1", "Decimal128(19, 2)"),
            ("10000000000000000000", "Decimal128(20, 0)"),
            ("12345678901234567.89|1e3", "Utf8"),
            ("1|00501", "Utf8"),
            ("+4722334455", "Utf8"),
            ("1e999", "Utf8"),
            ("1e-999", "Utf8"),
            ("-", "Utf8"),
            ("TRUE|false", "Boolean"),
            ("true|1", "Utf8"),
            ("2024-02-29|9999-12-31", "Date32"),
            ("2023-02-29", "Utf8"),
            ("2016-12-31T23:59:60Z", "Utf8"),
            ("2024-01-01|2024-01-01T10:00:00.25", "Timestamp(ms)"),
            ("2024-01-01 10:00:00+02:00", "Timestamp(s, \"+00:00\")"),
            ("2024-01-01 10:00:00Z|2024-01-01 10:00:00", "Utf8"),
            ("9999-12-31|2024-01-01 10:00:00.123456789", "Utf8"),
        ] {
            let inferred = Values::of(values.split('|')).data_type();
            assert_eq!(inferred.to_string(), data_type, "{values}");
        }
    }
}
