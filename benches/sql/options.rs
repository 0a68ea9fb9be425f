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

/// `BENCH_PEERS` picks among `datafusion,duckdb,polars,python,session`. The last two are our own
/// package's `sort` and SQL.
pub fn wants(engine: &str) -> bool {
    env::var("BENCH_PEERS").map_or(true, |names| names.split(',').any(|name| name == engine))
}

/// The place for a table or a chart: in `BENCH_OUTPUT`, or `target/bench`.
pub fn output(file: &str) -> PathBuf {
    let folder = PathBuf::from(env::var_os("BENCH_OUTPUT").unwrap_or("target/bench".into()));
    fs::create_dir_all(&folder).unwrap();
    folder.join(file)
}
