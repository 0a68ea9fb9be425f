//! How often work is repeated. The best time counts.

use std::time::{Duration, Instant};

/// What one run took, and what else it has to tell.
pub struct Timed<T> {
    pub time: Duration,
    pub about: T,
}

impl<T> Timed<T> {
    pub fn of(work: impl FnOnce() -> T) -> Self {
        let start = Instant::now();
        let about = work();
        Self {
            time: start.elapsed(),
            about,
        }
    }
}

/// Each side's best run. `run` gets the side and the round.
///
/// All sides have the same number of runs, whatever their times. They take turns, with another one
/// leading each round, so that noise hits all alike.
pub fn take_turns<const SIDES: usize, T>(
    rounds: usize,
    mut run: impl FnMut(usize, usize) -> Timed<T>,
) -> [Timed<T>; SIDES] {
    let mut runs = [(); SIDES].map(|()| Vec::new());
    for round in 0..rounds {
        for side in (round..round + SIDES).map(|turn| turn % SIDES) {
            runs[side].push(run(side, round));
        }
    }
    runs.map(|runs| runs.into_iter().min_by_key(|run| run.time).unwrap())
}
