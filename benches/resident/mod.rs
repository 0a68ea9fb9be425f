//! The process's resident memory, from Linux's `/proc`.

use std::fs;

pub struct Watch(());

impl Watch {
    pub fn start() -> Self {
        // Writing 5 resets the kernel's record of the peak.
        fs::write("/proc/self/clear_refs", "5").unwrap();
        Self(())
    }

    /// The most resident bytes since the start.
    pub fn peak(&self) -> usize {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
    }
}
