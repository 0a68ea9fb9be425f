//! How often work is repeated. The best time counts.

use std::time::{Duration, Instant};

/// Work that takes longer is not repeated.
const SLOW: Duration = Duration::from_secs(2);
/// Quick work is repeated for this long.
const ENOUGH: Duration = Duration::from_millis(200);
/// The rounds that are added, for all sides, while we are behind: one noisy moment is no miss.
const EXTRA_ROUNDS: usize = 3;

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

    pub fn keep_best(&mut self, other: Self) {
        if other.time < self.time {
            *self = other;
        }
    }
}

/// Whether we are no slower than DataFusion alone, give or take 10% or 1 ms.
pub fn is_level(stock: Duration, ours: Duration) -> bool {
    ours <= stock + (stock / 10).max(Duration::from_millis(1))
}

/// The best of three runs, of which `first` is one.
pub fn best_of_three(first: Duration, mut run: impl FnMut() -> Duration) -> Duration {
    let [best] = race(
        3,
        [Timed {
            time: first,
            about: (),
        }],
        |_| Timed {
            time: run(),
            about: (),
        },
    );
    best.time
}

/// Each side's best of at least `rounds` runs, counting those that `best` starts with.
///
/// The sides take turns, so that noise hits all alike. The others must be level with side 0.
pub fn race<const N: usize, T>(
    rounds: usize,
    mut best: [Timed<T>; N],
    mut run: impl FnMut(usize) -> Timed<T>,
) -> [Timed<T>; N] {
    let start = Instant::now();
    for done in 1.. {
        let times = best.each_ref().map(|side| side.time);
        // More runs would not save a slow side that takes twice the time.
        let is_open = |&side: &usize| times[side] <= SLOW.max(2 * times[0]);
        // A different side leads each round.
        let sides = (done..done + N).map(|turn| turn % N).filter(is_open);
        let behind = sides.clone().any(|side| !is_level(times[0], times[side]));
        let wanted = rounds + if behind { EXTRA_ROUNDS } else { 0 };
        let slow = times.iter().all(|time| *time > SLOW);
        if (slow && !behind) || (done >= wanted && start.elapsed() > ENOUGH) {
            break;
        }
        sides.for_each(|side| best[side].keep_best(run(side)));
    }
    best
}
