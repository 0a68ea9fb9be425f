//! Sorts that are forced onto a warm card, around the sizes at which `auto` changes sides.

use datafusion_gpu_sort::Mode;

use crate::cases::Case;
use crate::data::MILLION;
use crate::data::Table::{Integers, Urls};
use crate::trial::race_stock;

const ROWS: [usize; 6] = [2_000, 5_000, 10_000, 20_000, 50_000, 100_000];
const LIMITS: [usize; 5] = [100, 1_000, 10_000, 30_000, 100_000];

pub fn run() {
    let integers = ROWS.map(|rows| Case::sort(format!("i64_{rows}"), Integers(rows)));
    let urls = ROWS.map(|rows| Case::sort(format!("url_{rows}"), Urls(rows)));
    let limits = LIMITS.map(|rows| {
        Case::sort(format!("limit_{rows}_of_1e7"), Integers(10 * MILLION)).with_limit(rows)
    });
    let cases = integers.into_iter().chain(urls).chain(limits);
    race_stock("thresholds", Mode::Require, cases.collect());
}
