//! Arrow sort keys as bits that sort in the same order.
//!
//! 1. [`Flattening`] gives each key a flat column: numbers, booleans or bytes.
//! 2. [`Key`] splits that column into [`Field`]s of at most 64 bits, most significant first. A
//!    field reads as an unsigned number: signed values have the sign flipped, floats are in a
//!    [`FloatOrder`], and bytes are big-endian, padded with zeros and followed by their length.
//! 3. The device measures each field. [`Packing`] then codes a field as its distance from the first
//!    value in the key's direction, with one more code before or after for null, and joins the
//!    codes into words. A bit that no row uses is never sorted.

mod field;
mod flat;
mod floats;
mod packing;

pub(crate) use field::{Field, Key};
pub(crate) use flat::Flattening;
pub(crate) use floats::FloatOrder;
pub(crate) use packing::{Extent, MeasuredKey, Packing, Slice, Word};
