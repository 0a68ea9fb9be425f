//! `RANGE` frames of days and months across changes of the clocks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, TimestampSecondArray};
use arrow::datatypes::Int64Type;

use crate::harness::{Answer, Session, batch};

const HALF_HOUR: i64 = 1800;
/// At 01:00 UTC on these days of 2024, Oslo's clocks went from 02:00 to 03:00, and from 03:00 to 02:00.
const FORWARD: i64 = 1_711_846_800;
const BACK: i64 = 1_729_990_800;
const DAY: i64 = 86_400;

/// The table `t`, with a row each half hour for three days around `change`, and two of null times.
fn session(zone: &str, change: i64) -> Session {
    let times = (-144..144)
        .map(|step| Some(change + step * HALF_HOUR))
        .chain([None, None]);
    let times = TimestampSecondArray::from_iter(times);
    let seconds: ArrayRef = Arc::new(Int64Array::from_iter(&times));
    let rows = batch([
        ("ts", Arc::new(times.with_timezone(zone)) as _),
        ("s", seconds),
    ]);
    // Small batches make DataFusion's operator drop old rows as it goes.
    Session::new()
        .set("datafusion.execution.batch_size", 7)
        .table(vec![vec![rows]])
}

fn values(answer: &Answer) -> Vec<Option<i64>> {
    answer
        .column(0)
        .as_primitive::<Int64Type>()
        .iter()
        .collect()
}

/// The results in order of time, which must be the same on the GPU and on the CPU.
async fn on_both(zone: &str, change: i64, call: &str) -> Vec<Option<i64>> {
    let query = format!("SELECT {call} FROM t ORDER BY s");
    let on_gpu = session(zone, change).on_gpu(&query).await;
    assert!(on_gpu.report.other_cpu_reasons.is_empty(), "{call}");
    let on_cpu = session(zone, change)
        .auto_from(usize::MAX)
        .run(&query)
        .await;
    assert_eq!(on_cpu.gpu_and_cpu_rows().0, 0);
    assert_eq!(values(&on_gpu), values(&on_cpu), "{call}");
    values(&on_gpu)
}

#[tokio::test]
async fn a_skipped_time_moves_on_and_a_repeated_one_is_the_later() {
    let earliest = "min(s) OVER (ORDER BY ts RANGE INTERVAL '1' DAY PRECEDING)";
    let latest =
        "max(s) OVER (ORDER BY ts RANGE BETWEEN CURRENT ROW AND INTERVAL '1' DAY FOLLOWING)";
    // Each row is at 02:30, on the day before or after the change.
    for (change, call, row) in [
        (FORWARD, latest, HALF_HOUR - DAY),
        (FORWARD, earliest, DAY - HALF_HOUR),
        (BACK, latest, -HALF_HOUR - DAY),
        (BACK, earliest, DAY + HALF_HOUR),
    ] {
        let bounds = on_both("Europe/Oslo", change, call).await;
        let at = |seconds: i64| bounds[(144 + seconds / HALF_HOUR) as usize];
        assert_eq!(at(row), Some(change + HALF_HOUR), "{change} {call}");
        let days = if call == latest { 2 } else { 0 };
        assert_eq!(
            at(DAY + 2 * 3600 + (2 - days) * DAY / 2),
            Some(change + DAY + 2 * 3600 + days * DAY / 2)
        );
    }
}

#[tokio::test]
async fn every_frame_agrees_with_the_gpu_and_with_datafusion_where_no_clock_changes() {
    let frames = [
        "INTERVAL '1' DAY PRECEDING AND INTERVAL '1' DAY FOLLOWING",
        "INTERVAL '2' DAY PRECEDING AND INTERVAL '1 day 10 minutes' PRECEDING",
        "INTERVAL '1' HOUR FOLLOWING AND INTERVAL '1' MONTH FOLLOWING",
        "UNBOUNDED PRECEDING AND INTERVAL '1' DAY PRECEDING",
        "UNBOUNDED PRECEDING AND INTERVAL '1' DAY FOLLOWING",
        "INTERVAL '1' DAY FOLLOWING AND UNBOUNDED FOLLOWING",
    ];
    for frame in frames {
        for (function, order) in [
            ("count(*)", "ts"),
            ("sum(s)", "ts DESC"),
            ("last_value(s)", "ts NULLS FIRST"),
        ] {
            let call = format!(
                "{function} OVER (PARTITION BY s % 3600 ORDER BY {order} RANGE BETWEEN {frame})"
            );
            for change in [FORWARD, BACK] {
                on_both("Europe/Oslo", change, &call).await;
            }
            let query = format!("SELECT {call} FROM t ORDER BY s");
            let stock = session("Asia/Tokyo", BACK).stock(&query).await;
            assert_eq!(
                on_both("Asia/Tokyo", BACK, &call).await,
                values(&stock),
                "{call}"
            );
        }
    }
}

#[tokio::test]
async fn a_time_beyond_the_calendar_is_in_its_own_frame() {
    let times = TimestampSecondArray::from(vec![1, 2, i64::MAX]).with_timezone("Europe/Oslo");
    let session = Session::new()
        .keys([Arc::new(times) as _])
        .auto_from(usize::MAX);
    let query =
        "SELECT count(*) OVER (ORDER BY k RANGE INTERVAL '1' DAY PRECEDING) FROM t ORDER BY k";
    assert_eq!(
        values(&session.run(query).await),
        values(&session.stock(query).await)
    );
}
