"""Times Polars and DuckDB on the headline set, on data like that of sql.rs.

Each engine starts from its own best form of the table, and ends with the whole answer in memory.
Needs: pip install duckdb numpy polars pyarrow tpchgen-cli
"""

import argparse
import re
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

MILLION = 1_000_000

MakeTable = Callable[[float], pa.Table]
"""Makes a table at the given multiple of its full size."""


@dataclass(frozen=True)
class Case:
    name: str
    table: MakeTable
    keys: tuple[str, ...] = ("k",)
    columns: tuple[str, ...] = ("*",)
    limit: int | None = None
    window: bool = False

    def sql(self) -> str:
        columns = ", ".join(self.columns)
        if self.window:
            group, key = self.keys
            return (
                f"SELECT {columns}, row_number() OVER (PARTITION BY {group} ORDER BY {key}) FROM t"
            )
        limit = f" LIMIT {self.limit}" if self.limit else ""
        return f"SELECT {columns} FROM t ORDER BY {', '.join(self.keys)}{limit}"


def numbered(
    keys: Callable[[np.random.Generator, int], pa.Array], rows: int, scale: float
) -> pa.Table:
    count = int(rows * scale)
    return pa.table({"k": keys(np.random.default_rng(0), count), "v": np.arange(count)})


def integers(rng: np.random.Generator, count: int) -> pa.Array:
    return pa.array(rng.bit_generator.random_raw(count).view(np.int64))


def floats(rng: np.random.Generator, count: int) -> pa.Array:
    return pa.array(rng.standard_normal(count), mask=rng.uniform(size=count) >= 0.95)


def urls(rng: np.random.Generator, count: int) -> pa.Array:
    parts = pl.DataFrame(
        {"section": rng.integers(1000, size=count), "item": rng.integers(10**12, size=count)}
    )
    url = pl.format("https://www.example.com/catalog/{}/item/{}", "section", "item")
    return parts.select(url).to_series().to_arrow().cast(pa.string())


def groups(scale: float) -> pa.Table:
    rng, count = np.random.default_rng(0), int(50 * MILLION * scale)
    group = rng.integers(count // 100, size=count, dtype=np.int32)
    return pa.table({"g": group, "k": rng.uniform(size=count)})


def lineitem(scale: float) -> pa.Table:
    with tempfile.TemporaryDirectory() as directory:
        options = [f"--scale-factor={5 * scale}", "--tables=lineitem", f"--output-dir={directory}"]
        subprocess.run(["tpchgen-cli", "parquet", *options], check=True)
        return pq.read_table(f"{directory}/lineitem.parquet")


INTEGERS_100M = partial(numbered, integers, 100 * MILLION)
FOUR_KEYS = ("l_linenumber", "l_partkey", "l_suppkey", "l_orderkey")
CASES = [
    Case("i64_1M", partial(numbered, integers, MILLION)),
    Case("i64_10M", partial(numbered, integers, 10 * MILLION)),
    Case("i64_100M", INTEGERS_100M),
    Case("limit_1M_of_100M", INTEGERS_100M, limit=MILLION),
    Case("f64_nulls_100M", partial(numbered, floats, 100 * MILLION)),
    Case("url_20M", partial(numbered, urls, 20 * MILLION)),
    Case("two_keys_50M", groups, ("g", "k")),
    Case("window_50M", groups, ("g", "k"), window=True),
    Case("lineitem_four_keys", lineitem, FOUR_KEYS, FOUR_KEYS),
    Case("lineitem_comment", lineitem, ("l_comment",), ("l_comment", "l_orderkey")),
    Case("lineitem_all_columns", lineitem, ("l_shipdate", "l_partkey")),
]

Ways = Callable[[Case], list[Callable[[], object]]]
"""The ways in which an engine can answer a case. The fastest counts."""


def load_polars(table: pa.Table) -> Ways:
    frame = pl.DataFrame(table).rechunk()

    def answer(case: Case) -> pl.DataFrame:
        if case.window:
            group, key = case.keys
            return frame.with_columns(number=pl.col(key).rank("ordinal").over(group))
        # A full sort and a slice beat its top-k at this limit.
        return frame.lazy().select(case.columns).sort(case.keys).collect().slice(0, case.limit)

    return lambda case: [partial(answer, case)]


def load_duckdb(table: pa.Table) -> Ways:
    # It advises against the second way, which is sometimes the faster.
    warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
    connection = duckdb.connect()
    connection.from_arrow(table).create("t")
    return lambda case: [
        lambda: connection.sql(case.sql()).to_arrow_table(),
        lambda: connection.execute(case.sql()).to_arrow_table(),
    ]


ENGINES = {"polars": load_polars, "duckdb": load_duckdb}


def milliseconds(answer: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = answer()
    elapsed = time.perf_counter() - start
    del result  # Freeing it is not part of the time.
    return elapsed * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regex, as in polars/i64_100M")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks or grows the tables")
    args = parser.parse_args()
    chosen = [
        (engine, case)
        for case in CASES
        for engine in ENGINES
        if re.search(args.filter, f"{engine}/{case.name}")
    ]
    if not chosen:
        parser.error(f"no case matches {args.filter!r}")

    for make_table, pairs in groupby(chosen, lambda pair: pair[1].table):
        table = make_table(args.scale)
        by_engine = groupby(sorted(pairs, key=lambda pair: pair[0]), lambda pair: pair[0])
        for engine, own in by_engine:
            ways = ENGINES[engine](table)
            for _, case in own:
                tried = ([milliseconds(way) for _ in range(args.runs)] for way in ways(case))
                times = min(tried, key=min)
                best, median = min(times), statistics.median(times)
                print(f"{engine}/{case.name}: best {best:.1f}ms, median {median:.1f}ms", flush=True)
            del ways


if __name__ == "__main__":
    main()
