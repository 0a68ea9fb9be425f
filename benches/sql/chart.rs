//! The headline set as a picture.

use std::fmt::Write;

/// A bar for each case's speed over the best peer, in SVG.
pub fn chart(bars: &[(String, f64)], device: &str) -> String {
    const LEFT: f64 = 190.0;
    let scale = 400.0 / bars.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max);
    let height = 44 + 24 * bars.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='660' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='660' height='{height}' fill='white'/>\n\
         <text x='10' y='22' font-weight='bold'>Speed over the fastest CPU engine, on {device}</text>\n"
    );
    for (index, (name, ratio)) in bars.iter().enumerate() {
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
