"""Windows and ordered aggregates over a few huge groups, many tiny ones, and columns of mostly nulls."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

from ..cases import MILLION, Query, Set, Table
from . import data


def generate(rows: int) -> pa.Table:
    rng = data.random()

    def with_nulls(values: Any, share: float) -> pa.Array:
        return pa.array(values, mask=rng.random(rows) < share)

    pages = pa.array([f"/articles/{number:x}/comments" for number in range(50_000)])
    return pa.table(
        {
            "visitor": with_nulls(rng.zipf(1.2, rows) % (rows // 10 + 1), 0.2),
            "ts": rng.permutation(rows),
            "day": np.minimum(rng.geometric(0.3, rows), 30).astype(np.int32),
            "amount": with_nulls(rng.integers(0, 1000, rows), 0.9),
            "delay": with_nulls(rng.exponential(size=rows), 0.5),
            "page": pages.take(with_nulls(rng.zipf(1.3, rows) % len(pages), 0.3)),
        }
    )


def by_visitor(value: pl.Expr) -> pl.Expr:
    return value.over("visitor", order_by="ts")


T = Table("skewed", 10 * MILLION, generate)
BY_VISITOR = "OVER (PARTITION BY visitor ORDER BY ts)"
PAGES = col("page").sort_by("ts")

SET = Set(
    "skewed",
    [
        Query(
            "running_count",
            T,
            f"SELECT ts, count(amount) {BY_VISITOR} FROM t",
            lambda t: t.select("ts", by_visitor(col("amount").cum_count())),
        ),
        Query(
            "fill_forward",
            T,
            f"SELECT ts, last_value(amount) IGNORE NULLS {BY_VISITOR} FROM t",
            lambda t: t.select("ts", by_visitor(col("amount").forward_fill())),
        ),
        Query(
            "least_text_of_partition",
            T,
            "SELECT ts, min(page) OVER (PARTITION BY visitor) FROM t",
            lambda t: t.select("ts", col("page").min().over("visitor")),
        ),
        Query(
            "wide_moving_min",
            T,
            "SELECT ts, min(delay) OVER (ORDER BY ts ROWS 9999 PRECEDING) FROM t",
            lambda t: t.sort("ts").select("ts", col("delay").rolling_min(10_000, min_samples=1)),
        ),
        Query(
            "cume_dist_of_ties",
            T,
            "SELECT ts, cume_dist() OVER (PARTITION BY visitor ORDER BY day) FROM t",
            lambda t: t.select("ts", (col("day").rank("max") / pl.len()).over("visitor")),
            rounded=True,
        ),
        Query(
            "two_windows",
            T,
            "SELECT ts, count(*) FILTER (WHERE amount > 500) OVER (PARTITION BY page),"
            " rank() OVER (PARTITION BY day ORDER BY ts) FROM t",
            lambda t: t.select(
                "ts", (col("amount") > 500).sum().over("page"), n=col("ts").rank("min").over("day")
            ),
        ),
        Query(
            "median_by_text",
            T,
            "SELECT page, count(*), median(delay) FROM t GROUP BY page",
            lambda t: t.group_by("page").agg(pl.len(), col("delay").median()),
            rounded=True,
        ),
        Query(
            "median_of_all",
            T,
            "SELECT count(amount), median(delay) FROM t",
            lambda t: t.select(col("amount").count(), col("delay").median()),
            rounded=True,
        ),
        Query(
            "ordered_string_agg",
            T,
            "SELECT visitor, string_agg(page, ' ' ORDER BY ts) FROM t GROUP BY visitor",
            lambda t: t.group_by("visitor").agg(
                pl.when(PAGES.count() > 0).then(PAGES.str.join(" "))
            ),
        ),
        Query(
            "first_and_last_by_day",
            T,
            "SELECT day, first_value(page ORDER BY ts), last_value(amount ORDER BY ts), max(delay)"
            " FROM t GROUP BY day",
            lambda t: t.group_by("day").agg(
                PAGES.first(), col("amount").sort_by("ts").last(), col("delay").max()
            ),
        ),
    ],
    # DuckDB spells some of these differently.
    engines=("datafusion", "polars", "ours"),
)
