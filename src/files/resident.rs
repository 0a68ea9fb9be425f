//! Has the program's allocator give back freed memory while a sort is over its limit.
//!
//! mimalloc keeps freed pages for a second. At the pace of a sort that is a gigabyte, which a small
//! container does not have.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

const INTERVAL: Duration = Duration::from_millis(10);

/// Calls `release` whenever the process has grown by more than `limit`, until the result drops.
pub fn watch(limit: usize, release: fn()) -> mpsc::Sender<()> {
    let (watching, ended) = mpsc::channel();
    let allowed = resident_bytes().map(|at_start| at_start.saturating_add(limit));
    thread::spawn(move || {
        while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if resident_bytes() > allowed {
                release();
            }
        }
    });
    watching
}

fn resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<usize>().ok()? << 10)
}
