//! Every window function over every kind of frame, and every ordered aggregate, against DataFusion's answers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RunArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, IntervalUnit, TimeUnit};
use rand::prelude::*;

use crate::harness::{Answer, Partitions, Session, batch};
use crate::property::seeded;

/// Columns of each type that the functions treat differently. Their floats are multiples of a quarter,
/// so that every order of adding them gives one sum.
fn table(rng: &mut StdRng, rows: usize) -> Partitions {
    use DataType::*;
    let nulls = *[0.0, 0.2, 0.9].choose(rng).unwrap();
    let (groups, spread) = (
        *[1, 3, 40].choose(rng).unwrap(),
        *[4, 200].choose(rng).unwrap(),
    );
    let mut numbers = |low: i64, high: i64, nulls: f64| -> Int64Array {
        (0..rows)
            .map(|_| Some(rng.random_range(low..high)).filter(|_| !rng.random_bool(nulls)))
            .collect()
    };
    let scaled =
        |numbers: Int64Array, by: i64| -> Int64Array { numbers.unary(|number| number * by) };
    let to = |numbers: Int64Array, data_type| cast(&numbers, &data_type).unwrap();
    let quarters: Float64Array =
        numbers(-spread, spread, nulls).unary(|number| number as f64 / 4.0);
    let texts = numbers(0, spread, nulls);
    let texts = StringArray::from_iter(
        texts
            .iter()
            .map(|number| Some("text ".repeat(number? as usize % 5) + &number?.to_string())),
    );
    let day = 86_400_000_000;
    let columns: [(&str, ArrayRef); 15] = [
        (
            "id",
            Arc::new(Int64Array::from_iter_values(
                (0..rows as i64).map(|row| row * 7919 % 10_007),
            )),
        ),
        ("g", to(numbers(0, groups, nulls / 8.0), Int32)),
        ("i", to(numbers(-spread, spread, nulls), Int32)),
        (
            "wide",
            Arc::new(scaled(numbers(-3, 4, nulls), i64::MAX / 3)),
        ),
        ("u", to(numbers(0, spread, nulls), UInt8)),
        ("x", Arc::new(quarters.clone())),
        ("y", cast(&quarters, &Float32).unwrap()),
        ("d", cast(&quarters, &Decimal128(20, 2)).unwrap()),
        ("small", cast(&quarters, &Decimal32(7, 2)).unwrap()),
        ("huge", cast(&quarters, &Decimal256(70, 40)).unwrap()),
        (
            "ts",
            to(
                scaled(numbers(0, spread, nulls), day / 2),
                Timestamp(TimeUnit::Microsecond, Some("+02:00".into())),
            ),
        ),
        (
            "span",
            to(numbers(-spread, spread, nulls), Duration(TimeUnit::Second)),
        ),
        (
            "gap",
            cast(
                &to(numbers(-spread, spread, nulls), Duration(TimeUnit::Second)),
                &Interval(IntervalUnit::MonthDayNano),
            )
            .unwrap(),
        ),
        ("s", cast(&texts, &Utf8View).unwrap()),
        (
            "tag",
            cast(&texts, &Dictionary(Int32.into(), Utf8.into())).unwrap(),
        ),
    ];
    let all = batch(columns);
    vec![
        vec![all.slice(0, rows / 3)],
        vec![all.slice(rows / 3, rows - rows / 3)],
    ]
}

fn cases(test: u64, count: usize) -> impl Iterator<Item = StdRng> {
    let mut rng = seeded(test);
    (0..count).map(move |_| StdRng::from_rng(&mut rng))
}

fn session(rng: &mut StdRng) -> Session {
    let rows = *[1, 2, 70, 300, 700].choose(rng).unwrap();
    let session = Session::new().set(
        "datafusion.execution.target_partitions",
        [1, 4].choose(rng).unwrap(),
    );
    session.table(table(rng, rows))
}

fn pick<'a>(rng: &mut StdRng, choices: &'a str) -> &'a str {
    choices.split('|').choose(rng).unwrap()
}

fn plain_aggregate(rng: &mut StdRng) -> String {
    let (function, arguments) = *[
        ("count", "*|i|s|tag"),
        ("sum", "i|wide|u|x|y|d|small|huge|span|gap|i * 2"),
        ("avg", "i|x|d|small|span"),
        ("min", "i|x|d|ts|s|tag"),
        ("max", "u|y|huge|span|s"),
    ]
    .choose(rng)
    .unwrap();
    let filter = pick(rng, "||| FILTER (WHERE u % 3 = 0)");
    format!("{function}({}){filter}", pick(rng, arguments))
}

/// Two bounds in order, from these rising offsets.
fn bounds(rng: &mut StdRng, offsets: &str) -> String {
    let mut all = vec!["UNBOUNDED PRECEDING".to_string()];
    all.extend(
        offsets
            .rsplit('|')
            .map(|offset| format!("{offset} PRECEDING")),
    );
    all.push("CURRENT ROW".into());
    all.extend(
        offsets
            .split('|')
            .map(|offset| format!("{offset} FOLLOWING")),
    );
    all.push("UNBOUNDED FOLLOWING".into());
    let start = rng.random_range(0..all.len() - 1);
    format!(
        "BETWEEN {} AND {}",
        all[start],
        all[rng.random_range(start.max(1)..all.len())]
    )
}

/// A window in which the order of ties does not change any frame.
fn window(rng: &mut StdRng, needs_total_order: bool) -> String {
    let (partition, direction) = (
        pick(rng, "|PARTITION BY g|PARTITION BY g, u % 2"),
        pick(rng, "| DESC| NULLS FIRST| DESC NULLS LAST"),
    );
    let frame =
        |rng: &mut StdRng, units: &str, offsets: &str| format!("{units} {}", bounds(rng, offsets));
    let order = match (rng.random_range(0..6), needs_total_order) {
        (0, false) => String::new(),
        (1, false) => format!("ORDER BY {}{direction}", pick(rng, "i|s|x|tag")),
        (2, false) => format!(
            "ORDER BY {}{direction} {}",
            pick(rng, "i|s"),
            frame(rng, "GROUPS", "1|3")
        ),
        (3 | 4, false) => {
            let (key, offsets) = *[
                ("i", "1|30"),
                ("u", "2|100"),
                ("wide", "5|4000000000000000000"),
                ("x", "0.5|10"),
                ("d", "0.25|7"),
                ("ts", "INTERVAL '12' HOUR|INTERVAL '1' MONTH"),
            ]
            .choose(rng)
            .unwrap();
            let frame = frame(rng, "RANGE", offsets);
            // Once the start of a frame has overflowed, DataFusion finds no peers for the nulls after it.
            let may_overflow = key == "wide" && frame.contains("FOLLOWING AND");
            let direction = if may_overflow {
                pick(rng, " NULLS FIRST| DESC")
            } else {
                direction
            };
            format!("ORDER BY {key}{direction} {frame}")
        }
        (0, true) => format!("ORDER BY id{direction} {}", frame(rng, "RANGE", "100|2000")),
        _ => format!(
            "ORDER BY i{direction}, id {}",
            frame(rng, "ROWS", "1|5|100")
        ),
    };
    format!("OVER ({partition} {order})")
}

fn window_call(rng: &mut StdRng) -> String {
    let (column, nulls) = (pick(rng, "i|x|s|tag|[i, u]"), pick(rng, "| IGNORE NULLS"));
    let (call, needs_total_order) = match rng.random_range(0..10) {
        0 => (
            pick(rng, "rank()|dense_rank()|percent_rank()|cume_dist()").into(),
            false,
        ),
        1 => (
            pick(rng, "row_number()|ntile(1)|ntile(7)|ntile(5000)").into(),
            true,
        ),
        2 => (
            format!(
                "{}({column}, {}){nulls}",
                pick(rng, "lag|lead"),
                pick(rng, "1|2|-1")
            ),
            true,
        ),
        3 => (
            format!("{}({column}){nulls}", pick(rng, "first_value|last_value")),
            true,
        ),
        4 => (
            format!("nth_value({column}, {}){nulls}", pick(rng, "1|3|-1|-2")),
            true,
        ),
        _ => (plain_aggregate(rng), false),
    };
    format!("{call} {}", window(rng, needs_total_order))
}

fn ordered_aggregate(rng: &mut StdRng) -> String {
    let (column, nulls) = (pick(rng, "i|x|s|[i, u]"), pick(rng, "| IGNORE NULLS"));
    let order = pick(rng, "id|id DESC|s DESC, id|x NULLS FIRST, id");
    let filter = pick(rng, "||| FILTER (WHERE u % 3 = 0)");
    match rng.random_range(0..5) {
        0 => format!("median({}){filter}", pick(rng, "i|x|y|d|huge")),
        1 => format!(
            "percentile_cont({}) WITHIN GROUP (ORDER BY {}){filter}",
            pick(rng, "0.3|0.5|0.99"),
            pick(rng, "i|x DESC|y")
        ),
        2 => format!("array_agg({column} ORDER BY {order}){filter}{nulls}"),
        // DataFusion refuses two of these with different orders.
        3 => format!("string_agg(s, ', ' ORDER BY s DESC, id){filter}"),
        _ => format!(
            "{}({column} ORDER BY {order}){filter}{nulls}",
            pick(rng, "first_value|last_value")
        ),
    }
}

/// Runs a query, and proves that no window or aggregate of DataFusion's had a part in it.
pub async fn wholly_on_gpu(session: &Session, sql: &str) -> Answer {
    let answer = session.on_gpu(sql).await;
    for operator in ["WindowAggExec", "AggregateExec", "fallback="] {
        assert!(!answer.plan.contains(operator), "{sql}\n{}", answer.plan);
    }
    answer
}

fn named(calls: &[String]) -> String {
    let named = calls
        .iter()
        .enumerate()
        .map(|(index, call)| format!("{call} AS c{index}"));
    Vec::from_iter(named).join(", ")
}

#[tokio::test]
async fn random_windows() {
    for mut rng in cases(40, 250) {
        let session = session(&mut rng);
        let calls = Vec::from_iter((0..rng.random_range(1..4)).map(|_| window_call(&mut rng)));
        let sql = format!(
            "SELECT id, {} FROM t{}",
            named(&calls),
            pick(&mut rng, "| ORDER BY id")
        );
        println!("{sql}");
        session
            .check_rows(&sql, &wholly_on_gpu(&session, &sql).await)
            .await;
    }
}

#[tokio::test]
async fn random_aggregates() {
    for mut rng in cases(41, 120) {
        let session = session(&mut rng);
        let mut calls =
            Vec::from_iter((0..rng.random_range(1..3)).map(|_| ordered_aggregate(&mut rng)));
        calls.extend((0..rng.random_range(0..3)).map(|_| plain_aggregate(&mut rng)));
        let sql = match pick(&mut rng, "|g|tag, g % 2") {
            "" => format!("SELECT {} FROM t", named(&calls)),
            groups => format!(
                "SELECT {groups}, {} FROM t GROUP BY {groups}",
                named(&calls)
            ),
        };
        println!("{sql}");
        session
            .check_rows(&sql, &wholly_on_gpu(&session, &sql).await)
            .await;
    }
}

/// Each partition or group fits the device or does not, so both ways of going on are taken.
#[tokio::test]
async fn random_calls_over_more_rows_than_the_device_holds() {
    for mut rng in cases(42, 24) {
        let session = Session::new().small_device().table(table(&mut rng, 2500));
        let sql = match rng.random_range(0..3) {
            0 => {
                let calls = [
                    ordered_aggregate(&mut rng),
                    ordered_aggregate(&mut rng),
                    plain_aggregate(&mut rng),
                ];
                format!("SELECT g, {} FROM t GROUP BY g", named(&calls))
            }
            _ => {
                let calls = [window_call(&mut rng), window_call(&mut rng)];
                format!(
                    "SELECT id, {} FROM t{}",
                    named(&calls),
                    pick(&mut rng, "| ORDER BY id LIMIT 2000")
                )
            }
        };
        println!("{sql}");
        session.check_rows(&sql, &session.on_gpu(&sql).await).await;
    }
}

#[tokio::test]
async fn a_value_that_has_left_the_frame_leaves_no_trace() {
    let x = [
        1e300,
        1.0,
        2.0,
        f64::INFINITY,
        0.1,
        0.2,
        f64::NAN,
        3.0,
        4.0,
        -1e300,
        1e300,
    ];
    let id: ArrayRef = Arc::new(Int64Array::from_iter_values(0..x.len() as i64));
    let session = Session::new().table(vec![vec![batch([
        ("id", id),
        ("x", Arc::new(Float64Array::from(x.to_vec()))),
    ])]]);
    let expected = [x[0]]
        .into_iter()
        .chain(x.windows(2).map(|pair| pair[0] + pair[1]));
    let expected = format!("{:?}", Vec::from_iter(expected));
    let sums = |answer: Answer| {
        let sums = answer.column(0);
        format!(
            "{:?}",
            &sums.as_primitive::<Float64Type>().values()[..x.len()]
        )
    };
    let sql = "SELECT sum(x) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t ORDER BY id";
    assert_eq!(sums(wholly_on_gpu(&session, sql).await), expected);

    // DataFusion's operator computes these: a partition that is too large, and too few rows.
    let long = "SELECT sum(x) OVER (ORDER BY id ROWS 1 PRECEDING)
        FROM (SELECT * FROM t UNION ALL SELECT value, 1.0 FROM range(100, 9000)) ORDER BY id";
    let session = session.small_device();
    let answer = session.on_gpu(long).await;
    answer.assert_fell_back("a partition is larger than the device");
    assert_eq!(sums(answer), expected);
    let answer = session.auto_from(100).run(sql).await;
    answer.assert_fell_back("fewer than 100 rows");
    assert_eq!(sums(answer), expected);
}

#[tokio::test]
async fn sliding_float_sums_on_the_cpu_are_otherwise_datafusions() {
    for mut rng in cases(43, 40) {
        let session = session(&mut rng).auto_from(1000);
        let call = pick(
            &mut rng,
            "sum(x)|avg(y)|avg(i) FILTER (WHERE u > 1)|sum(DISTINCT i)",
        );
        let sql = format!("SELECT id, {call} {} FROM t", window(&mut rng, false));
        session.check_rows(&sql, &session.run(&sql).await).await;
    }
}

#[tokio::test]
async fn a_random_filter_is_drawn_once_for_each_row() {
    let session = Session::new();
    for (call, is_on_gpu) in [
        ("array_agg(value ORDER BY value)", true),
        ("array_agg(value + 1 ORDER BY value)", false),
    ] {
        let sql = format!("SELECT {call} FILTER (WHERE random() < 0.5) FROM range(500)");
        let answer = session.run(&sql).await;
        assert_eq!(
            answer.plan.contains("aggregate=["),
            is_on_gpu,
            "{}",
            answer.plan
        );
        let lists = answer.column(0);
        let sample = lists.as_list::<i32>().value(0);
        let sample = sample.as_primitive::<Int64Type>();
        assert!(
            sample.null_count() == 0 && sample.values().is_sorted(),
            "{sql}"
        );
    }
}

#[tokio::test]
async fn a_filter_holds_for_types_without_a_validity_bitmap() {
    let runs =
        RunArray::<Int64Type>::try_new(&vec![2, 4].into(), &Int64Array::from(vec![7, 8])).unwrap();
    let session = Session::new().keys([Arc::new(runs) as ArrayRef]);
    let sql = "SELECT count(k) FILTER (WHERE CAST(k AS INT) > 7) OVER () FROM t";
    assert_eq!(
        session
            .run(sql)
            .await
            .column(0)
            .as_primitive::<Int64Type>()
            .values(),
        &[2; 4]
    );
}

#[tokio::test]
async fn a_float_sum_does_not_depend_on_the_order_in_which_rows_arrive() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut x = Vec::from_iter(
        (0..3000).map(|_| rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-3..9))),
    );
    let mut sums = vec![];
    for _ in 0..3 {
        x.shuffle(&mut rng);
        let session = Session::new().keys([Arc::new(Float64Array::from(x.clone())) as ArrayRef]);
        sums.push(
            wholly_on_gpu(&session, "SELECT sum(k) OVER () FROM t")
                .await
                .column(0),
        );
    }
    assert!(sums.iter().all(|sum| sum == &sums[0]));
}

#[tokio::test]
async fn an_aggregate_of_no_rows_has_one_row_or_no_group() {
    let session = Session::new().table(table(&mut StdRng::seed_from_u64(1), 50));
    for (groups, rows) in [("", 1), ("GROUP BY g", 0)] {
        let sql = format!(
            "SELECT median(x), count(*), array_agg(i ORDER BY id) FROM t WHERE id % 2 = 5 {groups}"
        );
        let answer = wholly_on_gpu(&session, &sql).await;
        assert_eq!(answer.rows(), rows);
        session.check_rows(&sql, &answer).await;
    }
}

#[tokio::test]
async fn an_average_that_overflows_is_datafusions_error() {
    let big = format!("CAST('{}' AS DECIMAL(38, 0))", "9".repeat(37));
    let sql = format!("SELECT avg({big} - id) OVER (ORDER BY id) FROM t");
    let session = Session::new().table(table(&mut StdRng::seed_from_u64(1), 5));
    assert!(session.explain(&sql).await.contains("window=[avg"));
    let error = session.error(&sql).await;
    assert!(error.contains("Overflow"), "{error}");
    assert_eq!(error, session.set("gpu_sort.mode", "off").error(&sql).await);
}
