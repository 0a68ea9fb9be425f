//! The results of a set, as a Markdown table and a chart.

use std::fmt::Write;
use std::time::Duration;

pub const PEERS: [&str; 3] = ["datafusion", "duckdb", "polars"];

pub struct Row {
    pub name: String,
    pub ours: Duration,
    /// Upload, sort and download.
    pub phases: [Duration; 3],
    /// What the bytes that were moved take on the link alone.
    pub link: Duration,
    /// In the order of `PEERS`.
    pub peers: [Option<Duration>; 3],
}

impl Row {
    fn speedup(&self) -> Option<f64> {
        self.peers
            .iter()
            .flatten()
            .min()
            .map(|best| best.div_duration_f64(self.ours))
    }

    pub fn markdown(&self) -> String {
        let (ours, phases) = (
            milliseconds(self.ours),
            self.phases.map(milliseconds).join(" + "),
        );
        let peers = self
            .peers
            .map(|time| time.map(milliseconds).unwrap_or_default())
            .join(" | ");
        let speedup = self
            .speedup()
            .map(|ratio| format!("{ratio:.2}x"))
            .unwrap_or_default();
        let on_gpu = if self.link.is_zero() {
            "on the CPU | ".into()
        } else {
            format!("{phases} | {:.1}x", self.ours.div_duration_f64(self.link))
        };
        format!(
            "| {} | {peers} | {ours} | {speedup} | {on_gpu} |",
            self.name
        )
    }
}

fn milliseconds(time: Duration) -> String {
    let value = time.as_secs_f64() * 1e3;
    let decimals = [100.0, 10.0]
        .into_iter()
        .filter(|bound| value < *bound)
        .count();
    format!("{value:.decimals$}")
}

pub fn table(rows: &[Row]) -> String {
    let mut text = String::from(
        "| Case, in ms | DataFusion | DuckDB | Polars | Ours | Over the best peer | Upload + sort + download | Times the link |\n\
         |---|--:|--:|--:|--:|--:|--:|--:|\n",
    );
    rows.iter()
        .for_each(|row| writeln!(text, "{}", row.markdown()).unwrap());
    let logs: Vec<_> = rows.iter().filter_map(Row::speedup).map(f64::ln).collect();
    if !logs.is_empty() {
        let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        writeln!(text, "| Geometric mean | | | | | {mean:.2}x | | |").unwrap();
    }
    text
}

/// A bar for each case's speed over the best peer, in SVG.
pub fn chart(rows: &[Row], device: &str) -> String {
    const LEFT: f64 = 190.0;
    let bars: Vec<_> = rows
        .iter()
        .filter_map(|row| Some((&row.name, row.speedup()?)))
        .collect();
    let scale = 400.0 / bars.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max);
    let height = 44 + 24 * bars.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='660' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='660' height='{height}' fill='white'/>\n\
         <text x='10' y='22' font-weight='bold'>Speed over the fastest CPU engine, on {device}</text>\n"
    );
    for (index, (name, ratio)) in bars.into_iter().enumerate() {
        let (top, width) = (36 + 24 * index, ratio * scale);
        let (baseline, after) = (top + 14, LEFT + width + 6.0);
        writeln!(
            svg,
            "<text x='10' y='{baseline}'>{name}</text><rect x='{LEFT}' y='{top}' width='{width:.0}' height='18' fill='#2b6cb0'/>\
             <text x='{after:.0}' y='{baseline}'>{ratio:.1}x</text>"
        )
        .unwrap();
    }
    svg + "</svg>\n"
}
