//! Times the extension beside stock DataFusion, in one program and so on one allocator.
//! `docs/performance.md` has the method, and `benches/peers` the sets that have other engines.
//!
//! `cargo bench --bench sql -- 'sizes/|tpch/q03'` runs the cases whose `set/name` holds one of
//! these texts. The sets are the modules of [`sets`], and [`options`] has the other settings.

mod cases;
mod data;
mod options;
mod process;
mod report;
mod session;
mod timing;
#[path = "../tpch/mod.rs"]
mod tpch;
mod trial;
mod verify;

mod sets {
    pub mod concurrent;
    pub mod first;
    pub mod sizes;
    pub mod thresholds;
    pub mod tpch;
}

// As in the shell and the Python package.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    if sets::first::serve() {
        return;
    }
    // Before this process opens the card, which would keep the driver loaded for the new ones.
    sets::first::run();

    let has_card = session::open_card();
    sets::sizes::run();
    sets::tpch::run();
    if has_card {
        sets::thresholds::run();
        sets::concurrent::run();
    }
}
