//! A wave. In each round, its lanes run one after another, each up to its next meeting or its end.

use std::cell::{Cell, RefCell};

use super::Running;
use super::abi::BARRIER;
use super::fiber::{Resume, Stack, switch};
use crate::mapping::GARBAGE;

const NOT_STARTED: Resume = 0;

pub enum Stop {
    AtBarrier { votes: u32 },
    Polling,
    Finished,
}

pub struct Wave {
    first_thread: u32,
    live: Cell<u64>,
    /// The lanes whose turn in this round is still to come.
    waiting: Cell<u64>,
    descending: Cell<bool>,
    lane: Cell<usize>,
    polling: Cell<bool>,
    meetings: Cell<u32>,
    votes: Cell<u64>,
    last_votes: Cell<u64>,
    /// Lanes write one side while they read what the last round left in the other.
    words: [[Cell<u64>; 64]; 2],
    side: Cell<bool>,
    resume: [Cell<Resume>; 64],
    pub stacks: RefCell<Vec<Stack>>,
}

impl Wave {
    pub fn new(first_thread: u32, lanes: u32) -> Self {
        Self {
            first_thread,
            live: Cell::new(u64::MAX >> (64 - lanes)),
            waiting: Cell::new(0),
            descending: Cell::new(false),
            lane: Cell::new(0),
            polling: Cell::new(false),
            meetings: Cell::new(0),
            votes: Cell::new(0),
            last_votes: Cell::new(0),
            words: [const { [const { Cell::new(u64::from_ne_bytes([GARBAGE; 8])) }; 64] }; 2],
            side: Cell::new(false),
            resume: [const { Cell::new(NOT_STARTED) }; 64],
            stacks: RefCell::default(),
        }
    }

    /// Runs this wave alone, as far as it can go.
    pub fn run(&self, running: &Running) -> Stop {
        running.wave.set(self);
        loop {
            if !self.polling.replace(false) {
                self.waiting.set(self.live.get());
                self.descending.set(running.random.below(2) == 1);
                self.take_next_lane();
            }
            running.context.votes.set(self.last_votes.get());
            running
                .context
                .words
                .set(self.words[usize::from(!self.side.get())].as_ptr());
            self.enter_lane(running, &running.scheduler);
            if self.polling.get() {
                return Stop::Polling;
            }
            self.side.set(!self.side.get());
            self.last_votes.set(self.votes.take());
            match self.meetings.take() {
                0 => return Stop::Finished,
                BARRIER => {
                    return Stop::AtBarrier {
                        votes: self.last_votes.get().count_ones(),
                    };
                }
                meetings if meetings.is_power_of_two() => {}
                _ => running
                    .fault("the lanes of a wave wait at different ballots, shuffles or barriers"),
            }
        }
    }

    pub fn pass_barrier(&self, block_votes: u32) {
        self.last_votes.set(block_votes.into());
    }

    fn take_next_lane(&self) {
        let waiting = self.waiting.get();
        let lane = if self.descending.get() {
            waiting.ilog2()
        } else {
            waiting.trailing_zeros()
        };
        self.waiting.set(waiting & !(1 << lane));
        self.lane.set(lane as usize);
    }

    fn show_lane(&self, running: &Running) {
        running
            .context
            .thread
            .set([self.first_thread + self.lane.get() as u32, 0, 0]);
    }

    #[inline(always)]
    fn enter_lane(&self, running: &Running, save: &Cell<Resume>) {
        self.show_lane(running);
        let resume = match self.resume[self.lane.get() % 64].get() {
            NOT_STARTED => self.start_fiber(running),
            suspended => suspended,
        };
        // SAFETY: the lane is new or suspended, and the wave keeps its stack.
        unsafe { switch(save, resume) };
    }

    #[inline(never)]
    fn start_fiber(&self, running: &Running) -> Resume {
        let mut stack = running.take_stack();
        let resume = stack.start(run_lanes);
        self.stacks.borrow_mut().push(stack);
        resume
    }
}

fn leave_wave(running: &Running, save: &Cell<Resume>) {
    // SAFETY: the scheduler is suspended whenever a lane runs.
    unsafe { switch(save, running.scheduler.get()) };
}

/// The body of a fiber. Lanes that never meet share one, with no switch between them.
extern "C" fn run_lanes() -> ! {
    let running = Running::current();
    let wave = running.wave();
    let never_resumed = Cell::default();
    loop {
        // SAFETY: the record was packed for this kernel.
        unsafe { (running.launch.kernel.descriptor.run)(running.launch.record()) };
        wave.live.set(wave.live.get() & !(1 << wave.lane.get()));
        if wave.waiting.get() == 0 {
            leave_wave(running, &never_resumed);
        }
        wave.take_next_lane();
        if wave.resume[wave.lane.get()].get() != NOT_STARTED {
            wave.enter_lane(running, &never_resumed);
        }
        wave.show_lane(running);
    }
}

/// Returns once the other lanes of the wave, or of the block, have come too.
pub extern "C" fn meet(meeting: u32, word: u64) {
    let running = Running::current();
    let wave = running.wave();
    let lane = wave.lane.get() % 64;
    wave.meetings.set(wave.meetings.get() | meeting);
    wave.votes.set(wave.votes.get() | (word & 1) << lane);
    wave.words[usize::from(wave.side.get())][lane].set(word);
    if wave.waiting.get() == 0 {
        return leave_wave(running, &wave.resume[lane]);
    }
    wave.take_next_lane();
    wave.enter_lane(running, &wave.resume[lane]);
}

/// Called before each atomic load: the lane may be waiting for another wave or block.
pub extern "C" fn poll() {
    let running = Running::current();
    if running.pause_is_due() {
        let wave = running.wave();
        wave.polling.set(true);
        leave_wave(running, &wave.resume[wave.lane.get()]);
    }
}
