//! The two orders of floats.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};

/// How a key whose own type is a float is ordered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FloatOrder {
    /// IEEE total order, as in DataFusion: `-NaN < -inf < -0.0 < 0.0 < inf < NaN`.
    Total,
    /// As in data frame libraries: the zeros tie, and all NaNs tie after every number.
    #[cfg_attr(not(feature = "datafusion"), allow(dead_code))]
    Numeric,
}

impl FloatOrder {
    /// Values that Arrow's kernels, which use the total order, put in this one.
    pub fn comparable(self, array: &ArrayRef) -> ArrayRef {
        type Half = <Float16Type as ArrowPrimitiveType>::Native;
        match (self, array.data_type()) {
            (Self::Numeric, DataType::Float16) => {
                canonical::<Float16Type>(array, Half::NAN.copysign(Half::ONE))
            }
            (Self::Numeric, DataType::Float32) => canonical::<Float32Type>(array, f32::NAN.abs()),
            (Self::Numeric, DataType::Float64) => canonical::<Float64Type>(array, f64::NAN.abs()),
            _ => Arc::clone(array),
        }
    }
}

/// The floats with one zero and one NaN. They are copied only if that changes any.
fn canonical<T: ArrowPrimitiveType>(array: &ArrayRef, nan: T::Native) -> ArrayRef {
    let canonical = |value: T::Native| match value.partial_cmp(&value) {
        None => nan,
        // The sum of the two zeros is the positive one.
        Some(_) => value.add_wrapping(T::Native::ZERO),
    };
    let floats = array.as_primitive::<T>();
    // A fold has no branch, so it vectorizes.
    let is_same = |so_far, value: &T::Native| so_far & canonical(*value).is_eq(*value);
    match floats.values().iter().fold(true, is_same) {
        true => Arc::clone(array),
        false => Arc::new(floats.unary::<_, T>(canonical)),
    }
}
