//! Streams and events. Work runs as late as HIP allows, so a missing wait shows as wrong data.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::execute::{Executor, Launch};
use crate::mapping::bytes_at;
use crate::memory::{Memory, Place};
use crate::settings::SETTINGS;

/// Never used twice, so a stale one is always noticed.
pub type Handle = usize;

pub enum Work {
    Copy {
        to: usize,
        from: usize,
        bytes: usize,
        over_link: bool,
    },
    Upload {
        to: usize,
        staged: Vec<u8>,
    },
    Fill {
        addresses: Range<usize>,
        byte: u8,
    },
    Launch(Launch),
    Reach(Arc<Mark>),
    Await(Arc<Mark>),
}

/// The point in a stream at which an event was recorded.
pub struct Mark {
    pub stream: Handle,
    pub reached: OnceLock<Instant>,
}

pub struct Event {
    pub gpu: usize,
    pub timed: bool,
    pub mark: Option<Arc<Mark>>,
}

struct Stream {
    gpu: usize,
    queue: VecDeque<Work>,
    last_used: usize,
}

#[derive(Default)]
pub struct Streams {
    streams: BTreeMap<Handle, Stream>,
    events: BTreeMap<Handle, Event>,
    clock: usize,
    executor: Executor,
}

impl Streams {
    fn tick(&mut self) -> usize {
        self.clock += 1;
        self.clock
    }

    pub fn create_stream(&mut self, gpu: usize) -> Handle {
        let handle = self.tick();
        self.streams.insert(
            handle,
            Stream {
                gpu,
                queue: VecDeque::new(),
                last_used: handle,
            },
        );
        handle
    }

    pub fn create_event(&mut self, gpu: usize, timed: bool) -> Handle {
        let handle = self.tick();
        self.events.insert(
            handle,
            Event {
                gpu,
                timed,
                mark: None,
            },
        );
        handle
    }

    pub fn destroy_stream(&mut self, stream: Handle, memory: &Memory) {
        self.finish(stream, memory);
        self.streams.remove(&stream);
    }

    pub fn destroy_event(&mut self, event: Handle) {
        self.events.remove(&event);
    }

    pub fn live_streams(&self) -> usize {
        self.streams.len()
    }

    pub fn live_events(&self) -> usize {
        self.events.len()
    }

    pub fn queued_work(&self) -> usize {
        self.streams.values().map(|stream| stream.queue.len()).sum()
    }

    pub fn gpu_of(&self, stream: Handle) -> Result<usize> {
        let gpu = self.streams.get(&stream).map(|stream| stream.gpu);
        gpu.ok_or_else(|| {
            Error::InvalidHandle.because("the stream is null, destroyed or no stream")
        })
    }

    pub fn event(&self, event: Handle) -> Result<&Event> {
        self.events
            .get(&event)
            .ok_or_else(|| Error::InvalidHandle.because("the event is destroyed or no event"))
    }

    pub fn push(&mut self, stream: Handle, work: Work) {
        let now = self.tick();
        self.streams.entry(stream).and_modify(|stream| {
            stream.last_used = now;
            stream.queue.push_back(work);
        });
    }

    pub fn record(&mut self, event: Handle, stream: Handle) {
        let mark = Arc::new(Mark {
            stream,
            reached: OnceLock::new(),
        });
        self.events
            .entry(event)
            .and_modify(|event| event.mark = Some(mark.clone()));
        self.push(stream, Work::Reach(mark));
    }

    pub fn run_to(&mut self, mark: &Mark, memory: &Memory) {
        while mark.reached.get().is_none() && self.step(mark.stream, memory) {}
    }

    pub fn finish(&mut self, stream: Handle, memory: &Memory) {
        while self.step(stream, memory) {}
    }

    /// The stream used last goes first, the order most likely to show a missing wait.
    pub fn finish_gpus(&mut self, wanted: impl Fn(usize) -> bool, memory: &Memory) {
        let streams = self.streams.iter().filter(|(_, stream)| wanted(stream.gpu));
        let mut order: Vec<_> = streams
            .map(|(&handle, stream)| (stream.last_used, handle))
            .collect();
        order.sort_unstable();
        for (_, stream) in order.into_iter().rev() {
            self.finish(stream, memory);
        }
    }

    pub fn discard_work(&mut self, gpu: usize) {
        for stream in self.streams.values_mut().filter(|stream| stream.gpu == gpu) {
            stream.queue.clear();
        }
    }

    /// Runs the oldest work of a stream, if it has any.
    fn step(&mut self, stream: Handle, memory: &Memory) -> bool {
        let Some(work) = self
            .streams
            .get_mut(&stream)
            .and_then(|stream| stream.queue.pop_front())
        else {
            return false;
        };
        match work {
            Work::Copy {
                to,
                from,
                bytes,
                over_link,
            } => {
                // SAFETY: both ranges were checked when queued, and a free first finishes queued work.
                unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
                if bytes >= SETTINGS.corrupt_from_bytes
                    && memory
                        .locate(from, bytes)
                        .is_ok_and(|place| matches!(place, Some(Place::Gpu(_))))
                {
                    // SAFETY: the copy has just written this byte.
                    unsafe { *(to as *mut u8) ^= 1 };
                }
                if over_link {
                    cross_link(bytes);
                }
            }
            Work::Upload { to, staged } => {
                // SAFETY: as for a copy.
                unsafe { bytes_at(to..to + staged.len()) }.copy_from_slice(&staged);
                cross_link(staged.len());
            }
            // SAFETY: as for a copy.
            Work::Fill { addresses, byte } => unsafe { bytes_at(addresses) }.fill(byte),
            Work::Launch(launch) => self.executor.run(&launch, memory),
            Work::Reach(mark) => _ = mark.reached.set(Instant::now()),
            Work::Await(mark) => self.run_to(&mark, memory),
        }
        true
    }
}

fn cross_link(bytes: usize) {
    if let Some(rate) = SETTINGS.link_bytes_per_second {
        std::thread::sleep(Duration::from_secs_f64(bytes as f64 / rate));
    }
}
