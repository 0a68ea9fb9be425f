//! Small inputs and a small limit, where the extension must not be slower than DataFusion alone.

use datafusion_gpu_sort::Mode;

use crate::cases::Case;
use crate::data::{MILLION, Table::Integers};
use crate::trial::race_stock;

pub fn run() {
    let sort = |power| Case::sort(format!("1e{power}"), Integers(10usize.pow(power)));
    let limit = Case::sort("limit_10_of_1e7", Integers(10 * MILLION)).with_limit(10);
    race_stock(
        "sizes",
        Mode::Auto,
        (1..=7).map(sort).chain([limit]).collect(),
    );
}
