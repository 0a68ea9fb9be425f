//! The results of a set, as a Markdown table.

use std::fs;
use std::time::Duration;

use crate::options;

/// A column's heading, and what a row has under it.
pub type Cell = (&'static str, String);

/// Each row is printed and saved as it comes, so a run that is cut short keeps what it has.
pub struct Sheet {
    set: &'static str,
    rounds: usize,
    text: String,
}

impl Sheet {
    pub fn new(set: &'static str, rounds: usize) -> Self {
        Self {
            set,
            rounds,
            text: String::new(),
        }
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = Cell>) {
        let (headings, values): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        if self.text.is_empty() {
            println!("\n{}/, best of {}\n", self.set, self.rounds);
            self.line(&format!("| Case, in ms | {} |", headings.join(" | ")));
            self.line(&format!("|---|{}", "--:|".repeat(headings.len())));
        }
        self.line(&format!("| {name} | {} |", values.join(" | ")));
    }

    fn line(&mut self, line: &str) {
        println!("{line}");
        self.text.extend([line, "\n"]);
        fs::write(options::output(&format!("{}.md", self.set)), &self.text).unwrap();
    }
}

/// In milliseconds, or nothing for a time that was not taken.
pub fn ms(time: impl Into<Option<Duration>>) -> String {
    time.into().map_or(String::new(), |time| {
        let value = time.as_secs_f64() * 1e3;
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        format!("{value:.decimals$}")
    })
}

/// How many times as fast as `theirs` we are.
pub fn speedup(theirs: Duration, ours: Duration) -> String {
    format!("{:.2}x", theirs.div_duration_f64(ours))
}

/// The columns of work where we must be no slower than DataFusion alone.
pub fn beside_stock(stock: Duration, ours: Duration, gpu_rows: usize) -> Vec<Cell> {
    let sign = if ours < stock { '-' } else { '+' };
    let allowance = (stock / 10).max(Duration::from_millis(1));
    let level = if ours <= stock + allowance {
        "yes"
    } else {
        "NO"
    };
    vec![
        ("DataFusion", ms(stock)),
        ("Ours", ms(ours)),
        ("Difference", format!("{sign}{}", ms(ours.abs_diff(stock)))),
        ("Speed", speedup(stock, ours)),
        ("Within 10% or 1 ms", level.into()),
        ("Rows on the GPU", gpu_rows.to_string()),
    ]
}
