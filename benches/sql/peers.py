"""Times Polars, DuckDB or our package on a table that the SQL benchmark has written, and prints the seconds.

Each engine starts from its own best form of the table, and ends with the whole answer in memory.
It prints a line when it has loaded the table. Then it reads one query a line from standard input,
as tab-separated fields, and answers each.
Needs: pip install duckdb polars pyarrow ./python
"""

import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

RUNS = 3
SLOW_SECONDS = 2
"""An engine that takes longer is not run again."""


@dataclass(frozen=True)
class Query:
    sql: str
    columns: list[str]
    keys: list[str]
    shape: str
    """`sort`, `window`, or a limit."""


Ways = Callable[[Query], list[Callable[[], object]]]
"""The ways in which an engine can answer a query. The fastest counts."""


def load_polars(table: pa.Table) -> Ways:
    import polars as pl

    frame = pl.DataFrame(table).rechunk()

    def answer(query: Query) -> pl.DataFrame:
        if query.shape == "window":
            group, key = query.keys
            return frame.with_columns(number=pl.col(key).rank("ordinal").over(group))
        ordered = frame.lazy().select(query.columns).sort(query.keys).collect()
        # A full sort and a slice beat its top-k at a large limit.
        return ordered if query.shape == "sort" else ordered.head(int(query.shape))

    return lambda query: [lambda: answer(query)]


def load_duckdb(table: pa.Table) -> Ways:
    import duckdb

    # It advises against the second way, which is sometimes the faster.
    warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
    connection = duckdb.connect()
    # It would draw on standard output, where the times go.
    connection.execute("SET enable_progress_bar = false")
    connection.from_arrow(table).create("t")
    return lambda query: [
        lambda: connection.sql(query.sql).to_arrow_table(),
        lambda: connection.execute(query.sql).to_arrow_table(),
    ]


def load_ours(table: pa.Table, sorts_table: bool) -> Ways:
    import datafusion_gpu_sort as gpu

    # Starts the device.
    gpu.sort(table.slice(0, 1000), table.column_names[0], mode="require")
    if not sorts_table:
        session = gpu.Session()
        session.register("t", table)
        return lambda query: [lambda: pa.table(session.sql(query.sql))]

    # In one chunk, as Polars has it.
    whole = table.combine_chunks()

    def answer(query: Query) -> pa.Table:
        ordered = pa.table(gpu.sort(whole, query.keys))
        assert ordered.shape == table.shape
        return ordered

    return lambda query: [lambda: answer(query)]


def seconds(answer: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = answer()
    elapsed = time.perf_counter() - start
    del result  # Freeing it is not part of the time.
    return elapsed


def best_seconds(ways: list[Callable[[], object]]) -> float:
    first, fastest = min(((seconds(way), way) for way in ways), key=lambda tried: tried[0])
    if first > SLOW_SECONDS:
        return first
    return min(first, *(seconds(fastest) for _ in range(RUNS - 1)))


def main() -> None:
    engine, *paths = sys.argv[1:]
    loaders: dict[str, Callable[[pa.Table], Ways]] = {
        "polars": load_polars,
        "duckdb": load_duckdb,
        "python": partial(load_ours, sorts_table=True),
        "session": partial(load_ours, sorts_table=False),
    }
    load = loaders[engine]
    ways = load(pa.concat_tables(pa.ipc.open_file(pa.memory_map(p)).read_all() for p in paths))
    print("loaded", flush=True)
    for line in sys.stdin:
        sql, columns, keys, shape = line.rstrip("\n").split("\t")
        query = Query(sql, columns.split(","), keys.split(","), shape)
        print(best_seconds(ways(query)), flush=True)


if __name__ == "__main__":
    main()
