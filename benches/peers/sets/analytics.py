"""Queries that are sorts at heart: windows, ordered aggregates and nested payloads."""

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

from ..cases import MILLION, Query, Set, Sort, Table
from . import data


def generate(rows: int) -> pa.Table:
    rng = data.random()
    offsets = data.list_offsets(rng, rows)

    def below(end: int, count: int = rows) -> pa.Array:
        return pa.array(rng.integers(0, end, count).astype(np.int32))

    cities = [f"city number {number}" for number in range(5000)]
    return pa.table(
        {
            "g": below(rows // 100),
            "few": below(8),
            "ts": rng.permutation(rows) * 1000,
            "cents": rng.integers(0, 10**5, rows),
            "x": rng.normal(size=rows),
            "tags": pa.ListArray.from_arrays(offsets, below(10**6, offsets[-1])),
            "place": pa.StructArray.from_arrays(
                [rng.random(rows), rng.random(rows)], ["lat", "lon"]
            ),
            "city": pa.DictionaryArray.from_arrays(below(len(cities)), cities),
        }
    )


def by_group(value: pl.Expr) -> pl.Expr:
    return value.over("g", order_by="ts")


def ntile_and_percent_rank(t: pl.LazyFrame) -> pl.LazyFrame:
    before, rows = col("before"), col("rows")
    ranked = t.select(
        "few", "x", before=col("x").rank("min").over("few") - 1, rows=col("x").len().over("few")
    )
    # The rows that are left over go one each to the first tiles.
    size, left_over = rows // 100, rows % 100
    in_larger_tile = before < left_over * (size + 1)
    tile = (
        pl.when(in_larger_tile).then(before // (size + 1)).otherwise((before - left_over) // size)
    )
    return ranked.select("few", "x", tile=tile + 1, share=before / (rows - 1))


def moving_max(t: pl.LazyFrame) -> pl.LazyFrame:
    highest = col("x").rolling_max_by("ts", "500000i", closed="both").over("few")
    return t.select("few", "ts", "x").sort("ts").select("few", "ts", highest)


T = Table("analytics", 30 * MILLION, generate)
BY_GROUP = "PARTITION BY g ORDER BY ts"

SET = Set(
    "analytics",
    [
        Query(
            "running_sum_by_group",
            T,
            f"SELECT g, ts, sum(cents) OVER ({BY_GROUP}) FROM t",
            lambda t: t.select("g", "ts", by_group(col("cents").cum_sum())),
        ),
        Query(
            "running_sum_no_groups",
            T,
            "SELECT ts, sum(cents) OVER (ORDER BY ts) FROM t",
            lambda t: t.select("ts", "cents").sort("ts").select("ts", col("cents").cum_sum()),
        ),
        Query(
            "moving_average",
            T,
            f"SELECT g, ts, avg(x) OVER ({BY_GROUP} ROWS 9 PRECEDING) FROM t",
            lambda t: t.select("g", "ts", by_group(col("x").rolling_mean(10, min_samples=1))),
            rounded=True,
        ),
        Query(
            "moving_max_by_range",
            T,
            "SELECT few, ts, max(x) OVER (PARTITION BY few ORDER BY ts RANGE 500000 PRECEDING)"
            " FROM t",
            moving_max,
        ),
        Query(
            "share_of_group",
            T,
            "SELECT g, cents, sum(cents) OVER (PARTITION BY g) FROM t",
            lambda t: t.select("g", "cents", total=col("cents").sum().over("g")),
        ),
        Query(
            "ntile_and_percent_rank",
            T,
            "SELECT few, x, ntile(100) OVER w, percent_rank() OVER w FROM t"
            " WINDOW w AS (PARTITION BY few ORDER BY x)",
            ntile_and_percent_rank,
            rounded=True,
        ),
        Query(
            "lag_and_running_sum",
            T,
            f"SELECT g, ts - lag(ts) OVER ({BY_GROUP}), sum(cents) OVER ({BY_GROUP}) FROM t",
            lambda t: t.select("g", by_group(col("ts").diff()), by_group(col("cents").cum_sum())),
        ),
        Query(
            "median_by_group",
            T,
            "SELECT g, median(x) FROM t GROUP BY g",
            lambda t: t.group_by("g").agg(col("x").median()),
            rounded=True,
        ),
        Query(
            "percentile_of_8_groups",
            T,
            "SELECT few, percentile_cont(0.99) WITHIN GROUP (ORDER BY x) FROM t GROUP BY few",
            lambda t: t.group_by("few").agg(col("x").quantile(0.99, "linear")),
            rounded=True,
        ),
        Query(
            "ordered_array_agg",
            T,
            "SELECT g, array_agg(cents ORDER BY ts) FROM t GROUP BY g",
            lambda t: t.group_by("g").agg(col("cents").sort_by("ts")),
        ),
        Query(
            "latest_row_of_group",
            T,
            f"SELECT g, ts, x FROM (SELECT g, ts, x, row_number() OVER ({BY_GROUP} DESC) r FROM t)"
            " WHERE r = 1",
            lambda t: t.group_by("g").agg(col("ts").max(), col("x").get(col("ts").arg_max())),
        ),
        Sort("list_payload", T, ["ts"], ["ts", "tags"]),
        Sort("struct_payload", T, ["ts"], ["ts", "place"]),
        Sort("dictionary_payload", T, ["ts"], ["ts", "city"]),
        Sort("limit_5000", T, ["x"], ["ts", "x"], limit=5000),
    ],
)
