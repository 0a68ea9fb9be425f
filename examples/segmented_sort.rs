//! Ranks the players of each league by score, with one segmented sort.
//!
//! `cargo run --no-default-features --example segmented_sort`, under `emulator/run` if there is no GPU.

use datafusion_gpu_sort::Result;
use datafusion_gpu_sort::device::{Device, DeviceSelector};
use datafusion_gpu_sort::primitives::{Direction, RadixSort, Segments, Sort};

fn main() -> Result<()> {
    let device = Device::open(&DeviceSelector::Auto)?;
    let stream = device.stream()?;

    let players = ["Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus"];
    let mut scores = stream.upload(&[3.5f32, 9.0, 4.0, 1.0, 7.5, 7.5, 8.0])?;
    let leagues = [0..3, 3..7];

    let segments = Segments::from_ranges(&stream, leagues.clone())?;
    let mut places = stream.zeroed(players.len())?;
    RadixSort::new()
        .direction(Direction::Descending)
        .segments(&segments)
        .sort_with_indices(&stream, &mut scores, &mut places)?;
    let (scores, places) = (stream.download(&scores)?, stream.download(&places)?);
    assert_eq!(places, [1, 2, 0, 6, 4, 5, 3]);

    println!("sorted on {}", device.info().name);
    for league in leagues {
        let entry = |rank| format!("{} {}", players[places[rank] as usize], scores[rank]);
        let ranking: Vec<_> = (league.start as usize..league.end as usize)
            .map(entry)
            .collect();
        println!("{}", ranking.join(", "));
    }
    Ok(())
}
