//! A query for each kind of work that the GPU does, over generated rows.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, ListArray, RecordBatch,
    StringArray, StringViewArray,
};
use arrow::datatypes::Int32Type;
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use super::trial::Trial;
use crate::columns::ranges;

/// Each has one right answer, in one order.
const QUERIES: [(&str, &str); 8] = [
    ("Integers", "SELECT big, id FROM t ORDER BY big, id"),
    (
        "Floats with nulls",
        "SELECT x, id FROM t ORDER BY x DESC, id",
    ),
    ("Strings", "SELECT url, id FROM t ORDER BY url, id"),
    (
        "Several keys",
        "SELECT city, g, id FROM t ORDER BY city, g DESC, id",
    ),
    (
        "Nested columns",
        "SELECT id, tags, city FROM t ORDER BY id DESC",
    ),
    (
        "A large LIMIT",
        "SELECT big, id FROM t ORDER BY big, id LIMIT 20000",
    ),
    (
        "Windows",
        "SELECT id, rank() OVER w, lag(big) OVER w, sum(g) OVER w, max(x) OVER w FROM t
         WINDOW w AS (PARTITION BY g ORDER BY id RANGE 5000 PRECEDING) ORDER BY id",
    ),
    (
        "Ordered aggregates",
        "SELECT g, median(x), array_agg(id ORDER BY big, id) FROM t GROUP BY g ORDER BY g",
    ),
];

pub async fn generated(ctx: &SessionContext, rows: usize) -> Result<Vec<Trial>> {
    let config = ctx.copied_config();
    let mut partitions = vec![Vec::new(); config.target_partitions()];
    for (index, ids) in ranges(0..rows, config.batch_size()).enumerate() {
        partitions[index % config.target_partitions()].push(batch(ids)?);
    }
    ctx.register_table(
        "t",
        Arc::new(MemTable::try_new(partitions[0][0].schema(), partitions)?),
    )?;

    let mut trials = Vec::new();
    for (name, sql) in QUERIES {
        trials.push(Trial::new(name, ctx.sql(sql).await?));
    }
    let in_runs = trials.push_mut(Trial::new(
        "More than the device holds",
        ctx.sql(QUERIES[0].1).await?,
    ));
    in_runs.device_memory_limit = Some((32 * rows).max(256 << 10));
    let deep_ties = ctx.sql("SELECT id FROM t ORDER BY page, id").await?;
    trials.push(Trial::new("Long strings that tie", deep_ties));
    Ok(trials)
}

fn batch(ids: std::ops::Range<usize>) -> Result<RecordBatch> {
    let hasher = &foldhash::fast::FixedState::default();
    let random = |seed: u8| ids.clone().map(move |id| hasher.hash_one((id, seed)));
    let below =
        |end: u64, seed| Int32Array::from_iter_values(random(seed).map(|n| (n % end) as i32));
    let cities =
        StringArray::from_iter_values((0..100).map(|city| format!("city {}", city * 37 % 100)));
    // They differ early and late, with more between than the radix sort's words cover.
    let page = |n: u64| format!("{}{}{}", n % 3, (n % 2).to_string().repeat(100), n % 1000);
    let tags = |n: u64| Some((0..n % 5).map(move |tag| Some((n >> tag) as i32)));
    let columns: [(_, ArrayRef); 8] = [
        (
            "id",
            Arc::new(Int64Array::from_iter_values(
                ids.clone().map(|id| id as i64),
            )),
        ),
        ("g", Arc::new(below(1000, 1))),
        (
            "big",
            Arc::new(Int64Array::from_iter_values(random(2).map(|n| n as i64))),
        ),
        (
            "x",
            Arc::new(Float64Array::from_iter(
                random(3).map(|n| (n % 10 > 0).then(|| f64::from(n as i32) / 8.0)),
            )),
        ),
        (
            "url",
            Arc::new(StringViewArray::from_iter_values(
                random(4).map(|n| format!("https://example.com/{n:x}")),
            )),
        ),
        (
            "page",
            Arc::new(StringViewArray::from_iter_values(random(5).map(page))),
        ),
        (
            "city",
            Arc::new(DictionaryArray::new(below(100, 6), Arc::new(cities))),
        ),
        (
            "tags",
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                random(7).map(tags),
            )),
        ),
    ];
    let nullable = columns.map(|(name, column)| (name, column, true));
    Ok(RecordBatch::try_from_iter_with_nullable(nullable)?)
}
