//! Small inputs and a small limit, where the extension must not be slower than DataFusion alone.

use datafusion_gpu_sort::Mode;

use crate::cases::{Case, Shape};
use crate::data::{MILLION, Table::Integers};
use crate::trial::race_stock;

pub fn run() {
    let sort = |power| {
        Case::by_k(
            format!("1e{power}"),
            Integers(10usize.pow(power)),
            Shape::Sort,
        )
    };
    let limit = Case::by_k("limit_10_of_1e7", Integers(10 * MILLION), Shape::Limit(10));
    race_stock(
        "sizes",
        Mode::Auto,
        (1..=7).map(sort).chain([limit]).collect(),
    );
}
