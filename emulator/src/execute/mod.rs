//! Runs a launch on the calling thread. The machine's lock keeps that to one at a time.
//!
//! Blocks start in a random order, and each runs to its end. Once a kernel makes an atomic load, so
//! that its blocks may be waiting for one another, several are resident and take turns.

mod abi;
mod access;
mod block;
mod fiber;
mod launch;
mod random;
mod shared;
mod signals;
mod wave;

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub use abi::{Context, Descriptor};
pub use launch::Launch;

use self::abi::Services;
use self::block::{Block, Progress};
use self::fiber::{Resume, Stack};
use self::random::Random;
use self::shared::SharedMemory;
use self::wave::Wave;
use crate::arch;
use crate::error::fatal;
use crate::mapping::Mapping;
use crate::memory::Memory;
use crate::settings::SETTINGS;

const POLLS_BETWEEN_PAUSES: u64 = 256;
/// With no barrier passed and no block finished in between.
const PAUSES_UNTIL_HUNG: u32 = 1 << 18;

static SERVICES: Services = Services {
    meet: wave::meet,
    poll: wave::poll,
    declare_shared: shared::declare_shared,
    may_access: access::may_access,
    refuse_access: access::refuse_access,
};
static RUNNING: AtomicPtr<Running> = AtomicPtr::new(std::ptr::null_mut());

/// What is kept from one launch to the next.
pub struct Executor {
    stacks: RefCell<Vec<Stack>>,
    stacks_made: Cell<usize>,
    dynamic_shared: Mapping,
    random: Random,
}

impl Default for Executor {
    fn default() -> Self {
        Self {
            stacks: RefCell::default(),
            stacks_made: Cell::new(0),
            dynamic_shared: Mapping::new(arch::SHARED_BYTES)
                .unwrap_or_else(|| fatal("out of host memory")),
            random: Random::new(SETTINGS.seed),
        }
    }
}

impl Executor {
    pub fn run(&mut self, launch: &Launch, memory: &Memory) {
        let running = Running {
            executor: self,
            random: &self.random,
            launch,
            memory,
            // SAFETY: this is the context of a module that stays loaded, and the machine's lock guards it.
            context: unsafe { &*(launch.kernel.context as *const Context) },
            scheduler: Cell::default(),
            wave: Cell::default(),
            shared: RefCell::default(),
            polls: Cell::new(0),
        };
        RUNNING.store(std::ptr::from_ref(&running).cast_mut().cast(), Relaxed);
        running.context.services.set(Some(&SERVICES));
        signals::catching(|| running.run_grid());
        running.context.services.set(None);
        RUNNING.store(std::ptr::null_mut(), Relaxed);
    }
}

/// A launch in progress, as the scheduler and the lanes both see it.
struct Running<'a> {
    executor: &'a Executor,
    random: &'a Random,
    launch: &'a Launch,
    memory: &'a Memory,
    context: &'a Context,
    scheduler: Cell<Resume>,
    wave: Cell<*const Wave>,
    shared: RefCell<SharedMemory>,
    polls: Cell<u64>,
}

impl Running<'_> {
    /// For code that a lane calls.
    fn current() -> &'static Running<'static> {
        // SAFETY: lanes run only inside `Executor::run`, which sets the pointer.
        unsafe { &*RUNNING.load(Relaxed) }
    }

    /// For code that a lane calls.
    fn wave(&self) -> &Wave {
        // SAFETY: a wave sets the pointer before it enters a lane, and stays put until it finishes.
        unsafe { &*self.wave.get() }
    }

    fn run_grid(&self) {
        let Launch {
            kernel,
            grid,
            threads,
            shared_bytes,
            ..
        } = self.launch;
        let dynamic_shared = self.executor.dynamic_shared.tail(*shared_bytes, 16);
        self.context.grid_size.set(*grid);
        self.context.block_size.set([*threads, 1, 1]);
        self.context.dynamic_shared.set(dynamic_shared.start);

        let lanes = arch::wave_lanes(&SETTINGS.gpus[kernel.gpu].arch);
        let [width, height, depth] = grid.map(|size| size as usize);
        let mut unstarted = self.random.order(width * height * depth).peekable();
        let mut resident: Vec<Block> = Vec::new();
        let mut pauses = 0;
        loop {
            let has_room = unstarted.peek().is_some() && resident.len() < arch::MULTIPROCESSORS;
            let choices = resident.len() + usize::from(has_room);
            if choices == 0 {
                return;
            }
            let choice = self.random.below(choices);
            let mut block = if choice < resident.len() {
                let mut block = resident.swap_remove(choice);
                self.shared
                    .borrow_mut()
                    .restore(std::mem::take(&mut block.saved_shared));
                block
            } else {
                let number = unstarted.next().unwrap_or_default();
                let index = [
                    number % width,
                    number / width % height,
                    number / width / height,
                ];
                shared::declare_shared(dynamic_shared.start, dynamic_shared.len());
                Block::new(index.map(|index| index as u32), *threads, lanes)
            };
            if self.take_turn(&mut block, &mut pauses) == Progress::Finished {
                self.shared.borrow_mut().clear();
            } else {
                block.saved_shared = self.shared.borrow_mut().save();
                resident.push(block);
            }
        }
    }

    /// Runs a block until it finishes or should make way for another.
    fn take_turn(&self, block: &mut Block, pauses: &mut u32) -> Progress {
        self.context.block.set(block.index);
        loop {
            let progress = block.run(self);
            *pauses = if progress == Progress::Polling {
                *pauses + 1
            } else {
                0
            };
            if *pauses == PAUSES_UNTIL_HUNG {
                self.fault("it hangs, waiting for a value that no running wave writes");
            }
            let may_interleave =
                self.polls.get() > 0 && !self.launch.kernel.descriptor.uses_volatile;
            if progress == Progress::Finished || (may_interleave && self.random.below(2) == 0) {
                return progress;
            }
        }
    }

    fn pause_is_due(&self) -> bool {
        self.polls
            .replace(self.polls.get() + 1)
            .is_multiple_of(POLLS_BETWEEN_PAUSES)
    }

    fn take_stack(&self) -> Stack {
        let Executor {
            stacks,
            stacks_made,
            ..
        } = self.executor;
        stacks
            .borrow_mut()
            .pop()
            .unwrap_or_else(|| Stack::new(stacks_made.replace(stacks_made.get() + 1)))
    }

    fn return_stacks(&self, stacks: &mut Vec<Stack>) {
        self.executor.stacks.borrow_mut().append(stacks);
    }

    fn fault(&self, reason: impl Display) -> ! {
        let (name, block, thread) = (
            &self.launch.kernel.name,
            self.context.block.get(),
            self.context.thread.get(),
        );
        fatal(format_args!(
            "fault in kernel {name}, block {block:?}, thread {}: {reason}",
            thread[0]
        ))
    }
}
