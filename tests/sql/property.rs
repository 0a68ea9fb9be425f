//! Random tables and sorts, against DataFusion's full sort followed by a slice.
//!
//! `PROPERTY_SEED` draws other cases.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_gpu_sort::SortReport;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::harness::{Partitions, Session, batch};
use crate::oracle::{assert_equal, encode, whole_rows};
use crate::random::{self, Spread, all_types};

pub const DIRECTIONS: [&str; 4] = [
    "ASC NULLS FIRST",
    "ASC NULLS LAST",
    "DESC NULLS FIRST",
    "DESC NULLS LAST",
];

pub fn seeded(test: u64) -> StdRng {
    let seed = std::env::var("PROPERTY_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap());
    StdRng::seed_from_u64(seed << 8 | test)
}

/// A table with columns `c0`, `c1`, … of these types and a unique `id`, in uneven batches.
pub fn table(types: &[DataType], rows: usize, rng: &mut StdRng) -> Partitions {
    let columns: Vec<_> = (0..types.len())
        .map(|n| (format!("c{n}"), Spread::random(rng)))
        .collect();
    let mut partitions = vec![vec![]; rng.random_range(1..=4)];
    let mut ids = 0..0;
    loop {
        ids = ids.end..rows.min(ids.end + rng.random_range(0..=rows / 2 + 1));
        let values = columns.iter().zip(types);
        let values =
            values.map(|((name, spread), t)| (name.as_str(), spread.array(t, ids.len(), rng)));
        let id: ArrayRef = Arc::new(Int64Array::from_iter_values(
            ids.clone().map(|id| id as i64),
        ));
        let batch = batch(values.chain([("id", id)]));
        let partition = rng.random_range(0..partitions.len());
        partitions[partition].push(batch);
        if ids.end == rows {
            return partitions;
        }
    }
}

/// Sorts by `keys`, with random directions, payload, limit and batch size.
async fn check(session: Session, keys: &[DataType], rows: usize, rng: &mut StdRng) -> SortReport {
    let payload = rng.random_range(0..3);
    let payload = all_types()
        .choose_multiple(rng, payload)
        .cloned()
        .collect::<Vec<_>>();
    let types = [keys, &payload].concat();
    let session = session
        .set(
            "datafusion.execution.batch_size",
            [61, 1000, 8192].choose(rng).unwrap(),
        )
        .table(table(&types, rows, rng));

    let order = (0..keys.len()).map(|n| format!("c{n} {}", DIRECTIONS.choose(rng).unwrap()));
    let full = format!(
        "SELECT * FROM t ORDER BY {}",
        Vec::from_iter(order).join(", ")
    );
    let (limit, offset) = (
        rng.random_range(1..rows + 3),
        rng.random_range(0..=rows / 4),
    );
    let (sql, limit, offset) = match rng.random_range(0..4) {
        0 => (format!("{full} LIMIT {limit}"), limit, 0),
        1 => (
            format!("{full} LIMIT {limit} OFFSET {offset}"),
            limit,
            offset,
        ),
        _ => (full.clone(), rows, 0),
    };
    let context = format!("{sql} over {rows} rows of {types:?}");
    println!("{context}");

    let answer = session.on_gpu(&sql).await;
    assert_eq!(answer.gpu_and_cpu_rows(), (rows, 0), "{context}");
    let stock = session.stock(&full).await;
    let key_columns = Vec::from_iter(0..keys.len());
    let expected = &encode(&stock.batches, &key_columns)[offset..rows.min(offset + limit)];
    assert_equal(&encode(&answer.batches, &key_columns), expected, &context);

    // Ties come in any order, but each row must be a whole input row, and appear once.
    let mut unseen: HashSet<_> = whole_rows(&stock).into_iter().collect();
    assert!(
        whole_rows(&answer).iter().all(|row| unseen.remove(row)),
        "{context}"
    );
    answer.report
}

async fn check_each_as_the_key(types: Vec<DataType>, mut rng: StdRng) {
    for key in types {
        for rows in [rng.random_range(2..60), rng.random_range(300..3000)] {
            check(Session::new(), std::slice::from_ref(&key), rows, &mut rng).await;
        }
    }
}

#[tokio::test]
async fn fixed_width_keys() {
    check_each_as_the_key(random::fixed_width_types(), seeded(1)).await;
}

#[tokio::test]
async fn string_and_binary_keys() {
    check_each_as_the_key(random::byte_types(), seeded(2)).await;
}

#[tokio::test]
async fn dictionary_and_run_end_keys() {
    check_each_as_the_key(random::encoded_types(), seeded(3)).await;
}

#[tokio::test]
async fn nested_keys() {
    check_each_as_the_key(random::nested_types(), seeded(4)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn layered_keys_in_memory_and_in_spill_files() {
    check_each_as_the_key(random::layered_types(), seeded(8)).await;
    let mut rng = seeded(9);
    for key in random::layered_types() {
        let session = Session::starved(RuntimeEnvBuilder::new()).small_device();
        check(session, &[key], 5000, &mut rng).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn several_keys_of_any_types() {
    let (types, mut rng) = (all_types(), seeded(5));
    for case in 0..60 {
        let keys = (0..rng.random_range(2..=5)).map(|_| types.choose(&mut rng).unwrap().clone());
        let keys = Vec::from_iter(keys);
        let rows = if case % 20 == 0 {
            20_000
        } else {
            rng.random_range(2..2000)
        };
        check(Session::new(), &keys, rows, &mut rng).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_type_goes_through_runs_and_spill_files() {
    let (types, mut rng) = (all_types(), seeded(7));
    let mut spilled = 0;
    for key in &types {
        let session = Session::starved(RuntimeEnvBuilder::new()).small_device();
        let keys = [key.clone(), types.choose(&mut rng).unwrap().clone()];
        let report = check(session, &keys, rng.random_range(4000..6000), &mut rng).await;
        spilled += usize::from(report.total("spill_count") > 0);
    }
    // The few rows within a limit stay in memory.
    assert!(spilled > types.len() / 4, "{spilled}");
}
