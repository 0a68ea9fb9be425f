//! Times sorts, from a table in memory to the whole answer in memory, beside stock DataFusion,
//! DuckDB and Polars on the same data. `docs/performance.md` has the method.
//!
//! `cargo bench --bench sql -- 'headline/|untuned/Zipf'` runs the cases whose `set/name` holds one
//! of these texts. The sets are the modules of [`sets`], and [`options`] has the other settings.

mod cases;
mod chart;
mod data;
mod options;
mod peers;
mod process;
mod report;
#[path = "../resident/mod.rs"]
mod resident;
mod session;
mod timing;
#[path = "../tpch/mod.rs"]
mod tpch;
mod trial;
mod untuned;
mod verify;

mod sets {
    pub mod concurrent;
    pub mod first;
    pub mod headline;
    pub mod sizes;
    pub mod thresholds;
    pub mod tpch;
    pub mod untuned;
}

fn main() {
    if sets::first::serve() {
        return;
    }
    // Before this process opens the card, which would keep the driver loaded for the new ones.
    sets::first::run();

    let card = session::open_card();
    sets::sizes::run();
    sets::tpch::run();
    if let Some(gpu) = card {
        sets::thresholds::run();
        sets::concurrent::run();
        sets::headline::run(&gpu);
        sets::untuned::run();
    }
}
