//! A block. Each wave runs alone up to the next barrier, in a random order, so a missing barrier shows.

use super::Running;
use super::shared::Saved;
use super::wave::{Stop, Wave};

#[derive(PartialEq)]
pub enum Progress {
    PassedBarrier,
    Polling,
    Finished,
}

pub struct Block {
    pub index: [u32; 3],
    pub saved_shared: Saved,
    waves: Vec<Wave>,
    runnable: Vec<usize>,
    at_barrier: Vec<usize>,
    votes: u32,
}

impl Block {
    pub fn new(index: [u32; 3], threads: u32, lanes: u32) -> Self {
        let firsts = (0..threads).step_by(lanes as usize);
        let waves: Vec<_> = firsts
            .map(|first| Wave::new(first, lanes.min(threads - first)))
            .collect();
        let runnable = (0..waves.len()).collect();
        Self {
            index,
            saved_shared: Saved::default(),
            waves,
            runnable,
            at_barrier: Vec::new(),
            votes: 0,
        }
    }

    pub fn run(&mut self, running: &Running) -> Progress {
        while !self.runnable.is_empty() {
            let position = running.random.below(self.runnable.len());
            let index = self.runnable[position];
            let wave = &self.waves[index];
            match wave.run(running) {
                Stop::Polling => return Progress::Polling,
                Stop::AtBarrier { votes } => {
                    self.votes += votes;
                    self.at_barrier.push(index);
                }
                Stop::Finished => running.return_stacks(&mut wave.stacks.borrow_mut()),
            }
            self.runnable.swap_remove(position);
        }
        std::mem::swap(&mut self.runnable, &mut self.at_barrier);
        let votes = std::mem::take(&mut self.votes);
        for &index in &self.runnable {
            self.waves[index].pass_barrier(votes);
        }
        if self.runnable.is_empty() {
            Progress::Finished
        } else {
            Progress::PassedBarrier
        }
    }
}
