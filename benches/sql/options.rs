//! What the command line and the environment ask for.

use std::path::PathBuf;
use std::{env, fs};

/// Whether `set/name` holds one of the filter's texts, which have `|` between them.
pub fn chosen(set: &str, name: &str) -> bool {
    let filter = env::args().skip(1).find(|word| !word.starts_with('-'));
    let id = format!("{set}/{name}");
    filter.is_none_or(|filter| filter.split('|').any(|text| id.contains(text)))
}

/// `BENCH_SCALE=0.01` shrinks the tables.
pub fn scale() -> f64 {
    env::var("BENCH_SCALE").map_or(1.0, |scale| scale.parse().unwrap())
}

/// The place for a table: in `BENCH_OUTPUT`, or `target/bench`.
pub fn output(file: &str) -> PathBuf {
    let folder = PathBuf::from(env::var_os("BENCH_OUTPUT").unwrap_or("target/bench".into()));
    fs::create_dir_all(&folder).unwrap();
    folder.join(file)
}
