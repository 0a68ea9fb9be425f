//! How long this process has run, which tells a notebook or a server from a short job.

use std::fs::read_to_string;

/// 0 if the system does not say.
pub(super) fn age_seconds() -> f64 {
    /// Linux gives programs this many ticks a second on every architecture that has GPUs.
    const TICKS: f64 = 100.0;
    let number = |text: &str, index| text.split_whitespace().nth(index)?.parse::<f64>().ok();
    let age = || {
        // The start time is the 20th field after the name, which may hold anything.
        let status = read_to_string("/proc/self/stat").ok()?;
        let started = number(status.rsplit_once(')')?.1, 19)? / TICKS;
        Some(number(&read_to_string("/proc/uptime").ok()?, 0)? - started)
    };
    age().unwrap_or(0.0)
}
